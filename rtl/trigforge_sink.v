// Checks one output stream, for which it is always ready. `vector` is entry `index` of a table: the cycle on which a
// beat is due, and the beat. An X or a Z on valid, or in a valid beat, is a difference like any other.
module trigforge_sink #(
    parameter NAME  = "",
    parameter WIDTH = 1,
    parameter BEATS = 0
) (
    input  wire              clk,
    input  wire              running,
    input  wire [      31:0] cycle,
    output reg  [      31:0] index,
    input  wire [WIDTH+31:0] vector,
    input  wire              valid,
    input  wire [ WIDTH-1:0] payload,
    output wire              done,
    output reg               failed
);
    wire due = !done && cycle == vector[WIDTH+:32];
    assign done = index == BEATS;

    always @(posedge clk) begin
        if (!running) begin
            index  <= 0;
            failed <= 0;
        end else if (valid !== due) begin
            $display("%0s, cycle %0d: valid is %b after %0d beats, expected %b", NAME, cycle, valid, index, due);
            failed <= 1;
        end else if (due && payload !== vector[WIDTH-1:0]) begin
            $display("%0s, cycle %0d: beat %0d is %h, expected %h", NAME, cycle, index, payload, vector[WIDTH-1:0]);
            failed <= 1;
        end else if (due) begin
            index <= index + 1;
        end
    end
endmodule
