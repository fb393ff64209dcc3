// Times TF_SessionRun on a SavedModel. c_api.py runs it on two libraries.
//
//   c_session MODEL INPUT_OPERATION OUTPUT_OPERATION OUTPUT_INDEX SECONDS [SIZE ...]
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tensorflow/c/c_api.h"

enum { FIRST_SIZE = 6, MOST_AXES = 16, BATCH = 10 };

static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// Prints the microseconds of a run in the fastest batch, and a weighted sum of its result.
int main(int count, char** arguments) {
  if (count < FIRST_SIZE || count > FIRST_SIZE + MOST_AXES) return 2;
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, arguments[1], &tag, 1, graph, NULL, status);
  check();
  TF_Output x = {TF_GraphOperationByName(graph, arguments[2]), 0};
  TF_Output y = {TF_GraphOperationByName(graph, arguments[3]), atoi(arguments[4])};
  int64_t dims[MOST_AXES], size = 1;
  for (int i = FIRST_SIZE; i < count; i++) size *= dims[i - FIRST_SIZE] = atoi(arguments[i]);
  TF_Tensor *input = TF_AllocateTensor(TF_FLOAT, dims, count - FIRST_SIZE, size * sizeof(float));
  float* values = (float*)TF_TensorData(input);
  for (int64_t i = 0; i < size; i++) values[i] = i * 37 % 101 / 101.0f;

  TF_Tensor* output = NULL;
  double best = 1e30, sum = 0;
  for (double end = seconds() + atof(arguments[5]); !output || seconds() < end;) {
    double start = seconds();
    for (int i = 0; i < BATCH; i++) {
      TF_DeleteTensor(output);
      TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, status);
      check();
    }
    double each = (seconds() - start) / BATCH;
    if (each < best) best = each;
  }
  // Probabilities would sum to one whatever they were.
  values = (float*)TF_TensorData(output);
  for (int64_t i = TF_TensorElementCount(output); i--;) sum += (i % 7 + 1) * values[i];
  printf("%.3f %.7g\n", best * 1e6, sum);
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
