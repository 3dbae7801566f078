// The native engine: plays beats into a Verilated model and records when each was offered and when it moved.
// It knows no kernel and checks nothing. engine.py defines what a move is; cocotb_player.py is this loop in Python.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "verilated.h"
#include "verilated_syms.h"
#include "verilated_vcd_c.h"

// By default Verilator aborts the process, which here is the user's Python.
void vl_fatal(const char* file, int line, const char*, const char* message) {
    throw std::runtime_error{std::string{file} + ":" + std::to_string(line) + ": " + message};
}

namespace {

using Word = uint64_t;
enum Role { SOURCE, SINK, PROBE };

// Copies of a constant size compile to one instruction.
inline void copy(void* to, const void* from, size_t bytes) {
    switch (bytes) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    case 8: std::memcpy(to, from, 8); break;
    default: std::memcpy(to, from, bytes);
    }
}

struct Wire {
    void* data;
    size_t bytes, word;
};

struct Channel {
    Role role;
    uint8_t *valid, *ready;
    int lastWord;
    std::vector<uint8_t> stalls;
    std::vector<Word> idle;
    std::vector<Wire> wires;
    size_t phase = 0;
    const Word* queue = nullptr;
    int64_t queued = 0, ends = 0, goal = 0, since = -1;
    std::vector<Word> now, held, offers;

    void drive(const Word* beat) {
        for (const Wire& wire : wires) copy(wire.data, beat + wire.word, wire.bytes);
    }

    // Sets what the bench drives on this cycle. True if its stall pattern is on.
    bool prepare(bool reset) {
        if (role == PROBE) return false;
        const bool stalled = stalls[phase];
        if (++phase == stalls.size()) phase = 0;
        if (role == SINK) {
            if (ready) *ready = !stalled && !reset;
        } else if (since < 0) {
            const bool offering = queued && !stalled;
            if (offering || *valid) drive(offering ? queue : idle.data());
            *valid = offering;
        }
        return stalled;
    }

    void close(int64_t cycle, bool taken) {
        offers.push_back(since);
        offers.push_back(cycle);
        offers.push_back(taken);
        for (const Word word : held) offers.push_back(word);
        since = -1;
    }

    void sample(int64_t cycle) {
        if (!*valid) {
            if (since >= 0) close(cycle, false);
            return;
        }
        for (const Wire& wire : wires) copy(now.data() + wire.word, wire.data, wire.bytes);
        if (since >= 0 && now != held) close(cycle, false);
        if (since < 0) {
            since = cycle;
            held.swap(now);
        }
        if (ready && !*ready) return;
        ends += lastWord < 0 || held[lastWord];
        close(cycle, true);
        if (role == SOURCE) {
            queue += idle.size();
            --queued;
        }
    }
};

struct Loop {
    VerilatedContext context;
    VerilatedModel* model = nullptr;
    void (*eval)(VerilatedModel*);
    std::unique_ptr<VerilatedVcdC> waves;
    std::string top, error;
    uint8_t *clock, *resetn;
    std::vector<Channel> channels;
    int64_t cycle = 0, hindered = 0;

    // Ports live in the scope TOP, probes in the top module's own.
    const VerilatedVar& find(const char* name, int width) {
        for (const char* scopeName : {"TOP", top.c_str()}) {
            const VerilatedScope* scope = context.scopeFind(scopeName);
            const VerilatedVar* found = scope ? scope->varFind(name) : nullptr;
            if (found && static_cast<int>(found->entBits()) == width) return *found;
        }
        throw std::runtime_error{top + " has no signal " + name + " of " + std::to_string(width) + " bits"};
    }

    uint8_t* bit(const char* name) { return name ? static_cast<uint8_t*>(find(name, 1).datap()) : nullptr; }

    void settle(uint8_t level) {
        *clock = level;
        eval(model);
        if (waves) waves->dump(static_cast<uint64_t>(2 * cycle + level) * 1000);
    }

    bool reached() const {
        return std::all_of(channels.begin(), channels.end(), [](const Channel& c) { return !c.queued && c.ends >= c.goal; });
    }

    void tick(bool reset) {
        bool heldBack = false;
        for (Channel& c : channels) {
            if (c.prepare(reset)) heldBack |= c.role == SOURCE ? c.queued && !*c.valid : c.since >= 0;
        }
        *resetn = !reset;
        settle(0);
        if (!reset) {
            for (Channel& c : channels) c.sample(cycle);
        }
        settle(1);
        hindered += heldBack;
        ++cycle;
    }

    // Runs `action`, and gives the message of what it threw, if anything.
    template <typename Action> const char* attempt(Action action) {
        Verilated::threadContextp(&context);
        try {
            action();
            return nullptr;
        } catch (const std::exception& thrown) {
            error = thrown.what();
            return error.c_str();
        }
    }
};

}  // namespace

extern "C" {

Loop* loop_new() { return new Loop; }

const char* loop_start(Loop* loop, VerilatedModel* (*create)(VerilatedContext*), void (*eval)(VerilatedModel*), int seed,
                       const char* top, const char* clock, const char* resetn, const char* waves) {
    return loop->attempt([&] {
        loop->context.threads(1);
        loop->context.randReset(2);
        loop->context.randSeed(seed);
        loop->context.traceEverOn(waves);
        loop->model = create(&loop->context);
        loop->eval = eval;
        loop->top = top;
        loop->clock = loop->bit(clock);
        loop->resetn = loop->bit(resetn);
        if (!waves) return;
        loop->waves = std::make_unique<VerilatedVcdC>();
        loop->context.trace(loop->waves.get(), 99);
        loop->waves->open(waves);
    });
}

const char* loop_channel(Loop* loop, int role, const char* valid, const char* ready, int lastWord, const uint8_t* stalls,
                         int period, const Word* idle, int wires, const char* const* names, const int* widths) {
    return loop->attempt([&] {
        Channel c{static_cast<Role>(role), loop->bit(valid), loop->bit(ready), lastWord, {stalls, stalls + period}};
        size_t words = 0;
        for (int index = 0; index < wires; ++index) {
            const VerilatedVar& wire = loop->find(names[index], widths[index]);
            c.wires.push_back({wire.datap(), wire.entSize(), words});
            words += (widths[index] + 63) / 64;
        }
        c.idle.assign(idle, idle + words);
        c.now = c.held = std::vector<Word>(words);
        if (c.role == SOURCE) c.drive(idle);
        loop->channels.push_back(std::move(c));
    });
}

void loop_feed(Loop* loop, int channel, const Word* beats, int64_t count) {
    loop->channels[channel].queue = beats;
    loop->channels[channel].queued = count;
}

const char* loop_move(Loop* loop, int64_t cycles, const int64_t* goals, int reset) {
    return loop->attempt([&] {
        for (size_t index = 0; index < loop->channels.size(); ++index) {
            Channel& c = loop->channels[index];
            c.offers.clear();
            if (goals) c.goal = goals[index];
            if (reset) c.queued = c.ends = 0, c.since = -1;
        }
        while (cycles-- > 0 && !(goals && loop->reached())) loop->tick(reset);
    });
}

// Fills `state` with the cycle, the hindered cycles, whether the goals are reached, the cycle since which the
// channel's beat has been waiting, and the number of words at the address returned.
const Word* loop_result(Loop* loop, int channel, int64_t* state) {
    const Channel& c = loop->channels[channel];
    const int64_t values[] = {loop->cycle, loop->hindered, loop->reached(), c.since, static_cast<int64_t>(c.offers.size())};
    std::copy(std::begin(values), std::end(values), state);
    return c.offers.data();
}

void loop_delete(Loop* loop, void (*destroy)(VerilatedModel*)) {
    Verilated::threadContextp(&loop->context);
    loop->waves.reset();
    destroy(loop->model);
    delete loop;
}
}
