// Compiled with each design: what the stream loop needs to know of Verilator's generated class.
#include "Vtop.h"

#if VM_COVERAGE
#include "verilated_cov.cpp"

// Each model that this thread destroys writes its coverage there.
static thread_local std::string coverageFile;

extern "C" void model_coverage_to(const char* file) { coverageFile = file; }
#endif

extern "C" VerilatedModel* model_create(VerilatedContext* context) { return new Vtop{context, ""}; }

extern "C" void model_eval(VerilatedModel* model) { static_cast<Vtop*>(model)->eval(); }

extern "C" void model_destroy(VerilatedModel* model) {
#if VM_COVERAGE
    if (model) model->contextp()->coveragep()->write(coverageFile);
#endif
    delete static_cast<Vtop*>(model);
}
