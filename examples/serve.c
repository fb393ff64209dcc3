// Serves a SavedModel from several threads, which share one session.
//
//   cc examples/serve.c $(tapeflow capi --cflags --libs) -pthread -o serve
//   ./serve MODEL serving_default_x:0 StatefulPartitionedCall:0
//
// The last two arguments name a float input and a float output, as the model's signature does.
// Each thread sends requests that are filled with its own number, and prints their answers' sum.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

enum { THREADS = 4, REQUESTS = 100, MOST_AXES = 8 };

typedef struct {
  pthread_t thread;
  float number;
  double sum;
} Worker;

static TF_Session* session;
static TF_Output input, output;
static int rank;
static int64_t dims[MOST_AXES];

static void fail(const char* subject, const char* message) {
  fprintf(stderr, "%s: %s\n", subject, message);
  exit(1);
}

static void check(const char* subject, TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) fail(subject, TF_Message(status));
}

// Finds "operation:index", or the first output of "operation".
static TF_Output float_tensor(TF_Graph* graph, char* name) {
  char* colon = strrchr(name, ':');
  if (colon) *colon = '\0';
  TF_Output found = {TF_GraphOperationByName(graph, name), colon ? atoi(colon + 1) : 0};
  if (!found.oper) fail(name, "the model has no such operation");
  if (TF_OperationOutputType(found) != TF_FLOAT) fail(name, "it has no such tensor of floats");
  return found;
}

static void* serve(void* argument) {
  Worker* worker = argument;
  TF_Status* status = TF_NewStatus();  // a status is for one thread
  size_t count = 1;
  for (int i = 0; i < rank; i++) count *= dims[i];
  TF_Tensor* request = TF_AllocateTensor(TF_FLOAT, dims, rank, count * sizeof(float));
  float* values = TF_TensorData(request);
  for (size_t i = 0; i < count; i++) values[i] = worker->number;
  for (int sent = 0; sent < REQUESTS; sent++) {
    TF_Tensor* answer;
    TF_SessionRun(session, NULL, &input, &request, 1, &output, &answer, 1, NULL, 0, NULL, status);
    check("run", status);
    const float* results = TF_TensorData(answer);
    for (int64_t i = TF_TensorElementCount(answer); i--;) worker->sum += results[i];
    TF_DeleteTensor(answer);
  }
  TF_DeleteTensor(request);
  TF_DeleteStatus(status);
  return NULL;
}

int main(int count, char** arguments) {
  if (count != 4) fail("usage", "serve MODEL INPUT OUTPUT");
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  session = TF_LoadSessionFromSavedModel(options, NULL, arguments[1], &tag, 1, graph, NULL, status);
  check("load", status);

  input = float_tensor(graph, arguments[2]);
  output = float_tensor(graph, arguments[3]);
  rank = TF_GraphGetTensorNumDims(graph, input, status);
  if (rank < 0 || rank > MOST_AXES) fail(arguments[2], "its rank is unknown, or too large");
  TF_GraphGetTensorShape(graph, input, dims, rank, status);
  check("shape", status);
  for (int i = 0; i < rank; i++) dims[i] = dims[i] < 0 ? 1 : dims[i];

  Worker workers[THREADS] = {0};
  for (int i = 0; i < THREADS; i++) {
    workers[i].number = i;
    if (pthread_create(&workers[i].thread, NULL, serve, &workers[i])) fail("thread", "none left");
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(workers[i].thread, NULL);
    printf("thread %d: %d answers sum to %g\n", i, REQUESTS, workers[i].sum);
  }

  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
