// Sets an attribute of each type on a node, and reads it back.

#include "graph_kit.h"

static const char PAIR[] = "\x12\x02\x08\x02";  // TensorShapeProto { dim { size: 2 } }

static TF_Operation* described(void) {
  int64_t ints[] = {4, -1, 6};
  float reals[] = {0.5f, 1.5f};
  unsigned char flags[] = {1, 0};
  TF_DataType types[] = {TF_INT64, TF_STRING};
  const void *texts[] = {"ab", "c\0e"}, *protos[] = {PAIR, ""};
  size_t lengths[] = {2, 3}, proto_lengths[] = {4, 0};
  const int64_t* shapes[] = {ints, NULL, ints + 2};
  int ranks[] = {2, -1, 1};
  TF_Tensor* tensors[] = {floats(2, 7), floats(-1, 9)};
  // Any op may have attributes whose names start with an underscore.
  TF_OperationDescription* desc = TF_NewOperation(graph, "NoOp", "all");
  TF_SetAttrInt(desc, "_int", -3);
  TF_SetAttrIntList(desc, "_ints", ints, 3);
  TF_SetAttrFloat(desc, "_float", 2.5f);
  TF_SetAttrFloatList(desc, "_floats", reals, 2);
  TF_SetAttrBool(desc, "_bool", 1);
  TF_SetAttrBoolList(desc, "_bools", flags, 2);
  TF_SetAttrType(desc, "_type", TF_HALF);
  TF_SetAttrTypeList(desc, "_types", types, 2);
  TF_SetAttrString(desc, "_string", "hello", 5);
  TF_SetAttrStringList(desc, "_strings", texts, lengths, 2);
  TF_SetAttrShape(desc, "_shape", ints, 3);
  TF_SetAttrShape(desc, "_unknown", NULL, -1);
  TF_SetAttrShapeList(desc, "_shapes", shapes, ranks, 3);
  TF_SetAttrTensorShapeProto(desc, "_proto", PAIR, 4, status);
  TF_SetAttrTensorShapeProtoList(desc, "_protos", protos, proto_lengths, 2, status);
  TF_SetAttrTensor(desc, "_tensor", tensors[0], status);
  TF_SetAttrTensorList(desc, "_tensors", tensors, 2, status);
  TF_SetAttrFuncName(desc, "_function", "f", 1);
  TF_SetAttrPlaceholder(desc, "_later", "T");
  TF_SetAttrValueProto(desc, "_value", "\x18\x2a", 2, status);  // AttrValue { i: 42 }
  TF_SetAttrValueProto(desc, "_damaged", "\xff", 1, status);
  report("damaged value");
  for (int i = 0; i < 2; i++) TF_DeleteTensor(tensors[i]);
  return finish(desc).oper;
}

static void describe(TF_Operation* oper, const char* name) {
  TF_AttrMetadata about = TF_OperationGetAttrMetadata(oper, name, status);
  printf("%s: type %d, list %d of %d, size %d\n", name, about.type, about.is_list,
         (int)about.list_size, (int)about.total_size);
}

static void numbers(TF_Operation* oper) {
  int64_t ints[3] = {0};
  float reals[3];
  unsigned char flags[3];
  TF_DataType types[3];
  TF_OperationGetAttrInt(oper, "_value", ints, status);
  TF_OperationGetAttrIntList(oper, "_ints", ints + 1, 1, status);
  printf("ints %d %d %d\n", (int)ints[0], (int)ints[1], (int)ints[2]);
  TF_OperationGetAttrFloat(oper, "_float", reals, status);
  TF_OperationGetAttrFloatList(oper, "_floats", reals + 1, 2, status);
  printf("floats %g %g %g\n", reals[0], reals[1], reals[2]);
  TF_OperationGetAttrBool(oper, "_bool", flags, status);
  TF_OperationGetAttrBoolList(oper, "_bools", flags + 1, 2, status);
  printf("bools %d %d %d\n", flags[0], flags[1], flags[2]);
  TF_OperationGetAttrType(oper, "_type", types, status);
  TF_OperationGetAttrTypeList(oper, "_types", types + 1, 2, status);
  printf("types %d %d %d\n", types[0], types[1], types[2]);
  TF_OperationGetAttrInt(oper, "_float", ints, status);
  report("another type");
  TF_OperationGetAttrMetadata(oper, "absent", status);
  report("absent");
}

static void strings_and_shapes(TF_Operation* oper) {
  char text[8] = {0};
  void* starts[2];
  size_t lengths[2];
  TF_OperationGetAttrString(oper, "_string", text, 4, status);
  printf("string %s\n", text);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, text, 5, status);
  printf("strings %.2s %c of %d\n", (char*)starts[0], ((char*)starts[1])[2], (int)lengths[1]);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, text, 4, status);
  report("too little storage");
  int64_t sizes[3], *shapes[3];
  int ranks[3];
  TF_OperationGetAttrShape(oper, "_shape", sizes, 3, status);
  printf("shape %d %d %d\n", (int)sizes[0], (int)sizes[1], (int)sizes[2]);
  TF_OperationGetAttrShapeList(oper, "_shapes", shapes, ranks, 3, sizes, 3, status);
  printf("ranks %d %d %d, sizes %d %d\n", ranks[0], ranks[1], ranks[2], (int)shapes[0][1],
         (int)shapes[2][0]);
}

static void messages(TF_Operation* oper) {
  TF_Buffer *buffer = TF_NewBuffer(), *several[2];
  TF_OperationGetAttrTensorShapeProto(oper, "_proto", buffer, status);
  look_in("shape", &buffer, PAIR);
  TF_OperationGetAttrTensorShapeProtoList(oper, "_protos", several, 2, status);
  printf("shapes of %d and %d bytes\n", (int)several[0]->length, (int)several[1]->length);
  for (int i = 0; i < 2; i++) TF_DeleteBuffer(several[i]);
  TF_OperationGetAttrValueProto(oper, "_string", buffer, status);
  look_in("value", &buffer, "\x12\x05hello");
  TF_DeleteBuffer(buffer);
  TF_Tensor* tensors[3];
  TF_OperationGetAttrTensor(oper, "_tensor", tensors, status);
  TF_OperationGetAttrTensorList(oper, "_tensors", tensors + 1, 2, status);
  buffer = TF_NewBufferFromString("\x08\x03\x12\x04\x12\x02\x08\x02\x3a\x02\x05\x06", 12);
  TF_TensorFromProto(buffer, tensors[1], status);  // int32 [5, 6]
  TF_DeleteBuffer(buffer);
  for (int i = 0; i < 3; i++) show_tensor("tensor", tensors[i]);
}

int main(void) {
  begin(1);
  graph = TF_NewGraph();
  TF_Operation* oper = described();
  const char* names[] = {"_int",   "_floats",  "_bool",   "_types",  "_string",   "_strings",
                         "_shape", "_unknown", "_shapes", "_tensor", "_function", "_later"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) describe(oper, names[i]);
  numbers(oper);
  strings_and_shapes(oper);
  messages(oper);

  TF_Operation* squeeze = unary("Squeeze", "squeeze", constant("c", 1, 0)).oper;
  describe(squeeze, "squeeze_dims");
  int letters = 0;
  for (int i = 0; i < TF_OperationGetNumAttrs(squeeze); i++) {
    char name[16] = {0};
    TF_OperationGetAttrName(squeeze, i, name, status);
    letters += strlen(name) + TF_OperationGetAttrNameLength(squeeze, i);
  }
  printf("%d attributes, %d letters\n", TF_OperationGetNumAttrs(squeeze), letters / 2);
  TF_DeleteGraph(graph);
  return end();
}
