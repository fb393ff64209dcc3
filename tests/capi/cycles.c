// Creates, executes and deletes as often as the argument says, and prints how memory grew.
// It is tapeflow only, since the amounts differ.

#include "basics.h"
#include "memory.h"

static void release(void* data, size_t length, void* count) {
  free(data);
  ++*(long*)count;
}

static void cycle(long* released) {
  float* memory = (float*)aligned_alloc(64, 64);
  *memory = 2;
  TF_Tensor* input = TF_NewTensor(TF_FLOAT, NULL, 0, memory, 4, release, released);
  TFE_TensorHandle* x = TFE_NewTensorHandle(input, status);
  TFE_TensorHandle* y = run(op_on("Mul", x, x));
  TF_Tensor* output = TFE_TensorHandleResolve(y, status);
  if (!output || *(float*)TF_TensorData(output) != 4) exit(1);
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteTensorHandle(y);
}

// What is rarer: a context with a named variable, a failure, and a string.
static void long_cycle(void) {
  TFE_Context* outer = ctx;
  ctx = new_context(false, 2);
  TFE_Op* op = op_on("VarHandleOp", NULL, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_STRING);
  TFE_OpSetAttrShape(op, "shape", NULL, 0, status);
  TFE_OpSetAttrString(op, "shared_name", "text", 4);
  TFE_TensorHandle* variable = run(op);
  static char letters[4096];
  TF_Tensor* tensor = TFE_AllocateHostTensor(ctx, TF_STRING, NULL, 0, status);
  TF_StringCopy((TF_TString*)TF_TensorData(tensor), letters, sizeof letters);
  TFE_TensorHandle* text = TFE_NewTensorHandle(tensor, status);
  run(op_on("AssignVariableOp", variable, text));
  if (TF_GetCode(status) != TF_OK || run(op_on("Neg", text, NULL))) exit(2);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(text);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteContext(ctx);
  ctx = outer;
}

int main(int argc, char** argv) {
  long count = argc > 1 ? atol(argv[1]) : 1000000, warm_up = 5000, released = 0, start = 0;
  begin(1);
  for (long i = 0; i < warm_up + count; i++) {
    if (i == warm_up) start = resident_kilobytes();
    if (i % 50 == 0) long_cycle();
    cycle(&released);
  }
  printf("%ld %ld\n", released - warm_up, resident_kilobytes() - start);
  return end();
}
