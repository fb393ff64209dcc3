// An op whose input lists differ in length, and an op that is composed of others.

#include "basics.h"

static TFE_TensorHandle* matrix(int64_t columns, const int64_t* values) {
  int64_t dims[] = {1, columns};
  TF_Tensor* tensor = TF_AllocateTensor(TF_INT64, dims, 2, 8 * columns);
  memcpy(TF_TensorData(tensor), values, 8 * columns);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  TF_DeleteTensor(tensor);
  return handle;
}

int main(void) {
  begin(1);
  int64_t place[] = {0, 0}, values[] = {7, 8, 9}, shape[] = {1, 1};
  TFE_TensorHandle* sparse[] = {matrix(2, place), handle_of(TF_INT64, 1, values),
                                handle_of(TF_INT64, 2, shape)};
  TFE_TensorHandle *dense[] = {matrix(2, values), matrix(3, values)}, *results[3];
  TFE_Op* op = TFE_NewOp(ctx, "SparseCross", status);
  for (int i = 0; i < 3; i++) TFE_OpAddInputList(op, sparse + i, 1, status);
  TFE_OpAddInputList(op, dense, 2, status);
  TFE_OpSetAttrBool(op, "hashed_output", 1);
  TFE_OpSetAttrInt(op, "num_buckets", 10);
  TFE_OpSetAttrInt(op, "hash_key", 1);
  TFE_OpSetAttrType(op, "out_type", TF_INT64);
  TFE_OpSetAttrType(op, "internal_type", TF_INT64);
  int count = 3;
  TFE_Execute(op, results, &count, status);
  report("SparseCross");
  printf("%d crosses\n", (int)TFE_TensorHandleNumElements(results[1], status));

  TFE_OpReset(op, "Div", "", status);
  TFE_OpAddInput(op, integer(-7), status);
  TFE_OpAddInput(op, integer(2), status);
  TFE_Execute(op, results, &count, status);
  report("Div");
  printf("%d\n", *(int*)TF_TensorData(TFE_TensorHandleResolve(results[0], status)));
  TFE_DeleteOp(op);
  return end();
}
