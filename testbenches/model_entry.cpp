// Compiled with each design: what the stream loop needs to know of Verilator's generated class.
#include "Vtop.h"

extern "C" VerilatedModel* model_create(VerilatedContext* context) { return new Vtop{context, ""}; }

extern "C" void model_eval(VerilatedModel* model) { static_cast<Vtop*>(model)->eval(); }

extern "C" void model_destroy(VerilatedModel* model) { delete static_cast<Vtop*>(model); }
