"""`tf.train.Example` and its parts."""

from tapeflow._protos import messages

BytesList = messages.example.BytesList
Example = messages.example.Example
Feature = messages.example.Feature
FeatureList = messages.example.FeatureList
FeatureLists = messages.example.FeatureLists
Features = messages.example.Features
FloatList = messages.example.FloatList
Int64List = messages.example.Int64List
SequenceExample = messages.example.SequenceExample
