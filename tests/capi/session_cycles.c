// Runs a SavedModel as often as the second argument says, and prints how memory grew. The model
// maps three floats to three floats. It is tapeflow only, since the amounts differ.

#include "graph_kit.h"
#include "memory.h"

static void cycle(TF_Session* session, int number) {
  TF_Output x = named("serving_default_x"), y = named("StatefulPartitionedCall");
  bool is_traced = number % 500 == 0, is_wrong = number % 500 == 1;
  TF_Buffer *options = is_traced ? TF_CreateRunOptions(1) : NULL, *metadata = TF_NewBuffer();
  TF_Tensor *input = floats(is_wrong ? -1 : 3, number), *output;
  TF_SessionRun(session, options, &x, &input, 1, &y, &output, 1, NULL, 0, metadata, status);
  if ((output == NULL) != is_wrong) exit(1);
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  TF_DeleteBuffer(options);
  TF_DeleteBuffer(metadata);
}

int main(int count, char** arguments) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, arguments[1], &tag, 1, graph, NULL, status);
  if (!session) return puts(TF_Message(status));
  for (int i = 0; i < 2000; i++) cycle(session, i);
  long before = resident_kilobytes();
  for (int i = atoi(arguments[2]); i--;) cycle(session, i);
  printf("%ld\n", resident_kilobytes() - before);
  return 0;
}
