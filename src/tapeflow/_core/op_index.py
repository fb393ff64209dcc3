"""The ops that each module defines. Written by tools/index_ops.py."""

FAMILIES = {
    "_autodiff.closures": "IdentityN",
    "_formats.checkpoints.ops": """
        MergeV2Checkpoints Restore RestoreSlice RestoreV2 Save SaveSlices SaveV2 ShardedFilename
        ShardedFilespec
    """,
    "_formats.events": """
        CloseSummaryWriter CreateSummaryFileWriter FlushSummaryWriter SummaryWriter
        WriteRawProtoSummary WriteSummary
    """,
    "_formats.file_ops": "MatchingFiles ReadFile WriteFile",
    "_formats.vocabularies": "InitializeTableFromTextFileV2",
    "_library.spellings.anonymous_tables": """
        AnonymousHashTable AnonymousMutableDenseHashTable AnonymousMutableHashTable
        AnonymousMutableHashTableOfTensors
    """,
    "_library.spellings.arrays": """
        BatchToSpace Concat ConcatOffset DataFormatDimMap DataFormatVecPermute Empty Gather
        InplaceAdd InplaceSub InplaceUpdate ListDiff MatrixDiag MatrixDiagPart MatrixDiagPartV2
        MatrixDiagV2 MatrixSetDiag MatrixSetDiagV2 ParallelConcat ParallelDynamicStitch Reverse
        ScatterNdNonAliasingAdd ShapeN SpaceToBatch TensorStridedSliceUpdate UniqueV2
        UniqueWithCountsV2
    """,
    "_library.spellings.batch_norm": """
        BatchNormWithGlobalNormalization FusedBatchNorm FusedBatchNormGrad FusedBatchNormGradV2
        FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3
    """,
    "_library.spellings.cells": "BlockLSTM BlockLSTMV2 GRUBlockCell LSTMBlockCell",
    "_library.spellings.functions": """
        ApproxTopK Conv ExtractVolumePatches FFTND IFFTND IRFFTND MatrixSolveLs RFFTND
        TridiagonalMatMul
    """,
    "_library.spellings.identities": """
        CheckNumericsV2 DeepCopy DisableCopyOnRead GuaranteeConst PreventGradient Print Select
        Snapshot
    """,
    "_library.spellings.images": """
        AdjustContrastv2 AdjustHue AdjustSaturation CropAndResizeGradBoxes CropAndResizeGradImage
        DrawBoundingBoxes HSVToRGB ImageProjectiveTransformV2 ImageProjectiveTransformV3
        NonMaxSuppression RGBToHSV SampleDistortedBoundingBox
    """,
    "_library.spellings.maths": """
        AccumulateNV2 ApproximateEqual BatchMatMul BatchMatMulV3 Bincount Bucketize ClipByValue Div
        InTopK Inv InvGrad LinSpace Mod NthElement PopulationCount SegmentMaxV2 SegmentMinV2
        SegmentProdV2 SegmentSumV2 SparseMatMul ToBool TopK
    """,
    "_library.spellings.networks": """
        BiasAddGrad BiasAddV1 Conv2DBackpropFilterV2 Conv2DBackpropInputV2 Conv3DBackpropFilter
        Conv3DBackpropInput Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput
        FractionalAvgPoolGrad FractionalMaxPoolGrad FusedPadConv2D FusedResizeAndPadConv2D LRNGrad
        MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolGradWithArgmax MaxPoolV2
        SoftmaxCrossEntropyWithLogits SoftplusGrad SoftsignGrad
    """,
    "_library.spellings.optimizers": """
        ResourceApplyAdaMax ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdagradDA
        ResourceApplyAdagradV2 ResourceApplyAdam ResourceApplyAdamWithAmsgrad ResourceApplyAddSign
        ResourceApplyCenteredRMSProp ResourceApplyFtrl ResourceApplyFtrlV2
        ResourceApplyGradientDescent ResourceApplyKerasMomentum ResourceApplyMomentum
        ResourceApplyPowerSign ResourceApplyProximalAdagrad ResourceApplyProximalGradientDescent
        ResourceApplyRMSProp ResourceSparseApplyAdadelta ResourceSparseApplyAdagrad
        ResourceSparseApplyAdagradDA ResourceSparseApplyAdagradV2 ResourceSparseApplyCenteredRMSProp
        ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 ResourceSparseApplyKerasMomentum
        ResourceSparseApplyMomentum ResourceSparseApplyProximalAdagrad
        ResourceSparseApplyProximalGradientDescent ResourceSparseApplyRMSProp
    """,
    "_library.spellings.quantizing": """
        FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars
        FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel
        FakeQuantWithMinMaxVarsPerChannelGradient QuantizeAndDequantize QuantizeAndDequantizeV2
        QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 QuantizeAndDequantizeV4Grad
    """,
    "_library.spellings.randomness": """
        NonDeterministicInts ParameterizedTruncatedNormal RandomPoisson RngSkip
        StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt
        StatefulUniformInt StatelessRandomGammaV2 StatelessRandomGetAlg
        StatelessRandomGetKeyCounterAlg StatelessRandomNormal StatelessRandomUniform
        StatelessRandomUniformFullInt StatelessRandomUniformInt StatelessTruncatedNormal
    """,
    "_library.spellings.sparse": """
        SparseFillEmptyRowsGrad SparseSegmentMeanGrad SparseSegmentMeanGradV2 SparseSegmentSqrtNGrad
        SparseSegmentSqrtNGradV2 SparseSegmentSumGrad SparseSegmentSumGradV2 SparseSliceGrad
    """,
    "_library.spellings.speech": "AudioSpectrogram Mfcc",
    "_library.spellings.tensor_lists": """
        EmptyTensorList FakeParam OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone
        TensorListConcat TensorListGather TensorListPopBack TensorListPushBack TensorListScatter
        TensorListScatterIntoExistingList TensorListScatterV2
    """,
    "_ops.activations": """
        Elu EluGrad LeakyRelu LeakyReluGrad Relu Relu6 Relu6Grad ReluGrad Selu SeluGrad Softplus
        Softsign
    """,
    "_ops.arg_extremes": "ArgMax ArgMin",
    "_ops.arithmetic": """
        Abs Add AddN AddV2 Maximum Minimum Mul Neg Pow Sign Square SquaredDifference Sub
    """,
    "_ops.audio": "DecodeWav EncodeWav",
    "_ops.band": "MatrixBandPart",
    "_ops.banded_solvers": "BandedTriangularSolve TridiagonalSolve",
    "_ops.bias": "BiasAdd",
    "_ops.bitwise": "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift RightShift",
    "_ops.blocks": "BatchToSpaceND DepthToSpace SpaceToBatchND SpaceToDepth",
    "_ops.boxes": """
        DrawBoundingBoxesV2 SampleDistortedBoundingBoxV2 StatelessSampleDistortedBoundingBox
    """,
    "_ops.candidates": """
        AllCandidateSampler ComputeAccidentalHits FixedUnigramCandidateSampler
        LearnedUnigramCandidateSampler LogUniformCandidateSampler UniformCandidateSampler
    """,
    "_ops.casting": "Bitcast Cast",
    "_ops.checks": "Assert CheckNumerics",
    "_ops.clock": "Timestamp",
    "_ops.collectives": "CollectiveReduce",
    "_ops.comparisons": """
        Equal Greater GreaterEqual IsFinite IsInf IsNan Less LessEqual LogicalAnd LogicalNot
        LogicalOr NotEqual SelectV2
    """,
    "_ops.complex_numbers": "Angle Complex ComplexAbs Conj Imag Real",
    "_ops.convolution": """
        Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2
        Conv3DBackpropInputV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter
        DepthwiseConv2dNativeBackpropInput
    """,
    "_ops.counting": "DenseBincount HistogramFixedWidth Unique UniqueWithCounts",
    "_ops.creation": "Fill OneHot OnesLike Range ZerosLike",
    "_ops.crops": "CropAndResize ExtractGlimpseV2 ExtractImagePatches",
    "_ops.crosses": "RaggedCross SparseCross SparseCrossV2",
    "_ops.csv_fields": "DecodeCSV",
    "_ops.ctc": "CTCLoss",
    "_ops.ctc_decoding": "CTCBeamSearchDecoder CTCGreedyDecoder",
    "_ops.determinants": "Cross LogMatrixDeterminant MatrixDeterminant",
    "_ops.diagonals": "Diag DiagPart MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3",
    "_ops.division": """
        DivNoNan FloorDiv FloorMod RealDiv Reciprocal ReciprocalGrad TruncateDiv TruncateMod
    """,
    "_ops.edit_distance": "EditDistance",
    "_ops.einsum": "Einsum",
    "_ops.encodings": "DecodeBase64 DecodeCompressed DecodePaddedRaw DecodeRaw EncodeBase64",
    "_ops.examples": "ParseExample ParseExampleV2 ParseSingleExample",
    "_ops.factorizations": "Cholesky Lu Qr",
    "_ops.fourier": "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D",
    "_ops.fractional_pooling": "FractionalAvgPool FractionalMaxPool",
    "_ops.gamma": "Betainc Digamma Igamma IgammaGradA Igammac Lgamma Polygamma Zeta",
    "_ops.gathering": "GatherNd GatherV2",
    "_ops.hashing": """
        Fingerprint StringToHashBucket StringToHashBucketFast StringToHashBucketStrong
    """,
    "_ops.image_decoding": """
        DecodeAndCropJpeg DecodeBmp DecodeGif DecodeImage DecodeJpeg DecodePng DecodeWebP
        ExtractJpegShape
    """,
    "_ops.image_encoding": "EncodeJpeg EncodeJpegVariableQuality EncodePng",
    "_ops.isotonic": "IsotonicRegression",
    "_ops.joining": "ConcatV2 Pack Split SplitV Unpack",
    "_ops.list_layouts": """
        TensorListConcatV2 TensorListElementShape TensorListResize TensorListSplit
    """,
    "_ops.lists": """
        TensorListFromTensor TensorListGetItem TensorListLength TensorListReserve TensorListSetItem
        TensorListStack
    """,
    "_ops.masking": "Where",
    "_ops.matrix_functions": "MatrixExponential MatrixLogarithm MatrixSquareRoot",
    "_ops.numerals": "AsString StringToNumber",
    "_ops.padding": "MirrorPad MirrorPadGrad Pad PadV2",
    "_ops.partitions": "DynamicPartition DynamicStitch",
    "_ops.pooling": """
        AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad MaxPool MaxPool3D MaxPool3DGrad
        MaxPool3DGradGrad MaxPoolGrad MaxPoolGradGrad MaxPoolWithArgmax
    """,
    "_ops.printing": "PrintV2 StringFormat",
    "_ops.products": "BatchMatMulV2 MatMul",
    "_ops.proposals": "GenerateBoundingBoxProposals",
    "_ops.ragged": "RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor",
    "_ops.ragged_variants": "RaggedTensorFromVariant RaggedTensorToVariant",
    "_ops.random_choices": "Multinomial RandomShuffle StatelessMultinomial StatelessShuffle",
    "_ops.random_distributions": """
        RandomGamma RandomGammaGrad RandomPoissonV2 StatefulRandomBinomial StatelessRandomBinomial
        StatelessRandomGammaV3 StatelessRandomPoisson
    """,
    "_ops.random_sequences": "RandomIndexShuffle SobolSample",
    "_ops.random_stateful": "RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal",
    "_ops.random_stateless": """
        RngReadAndSkip StatelessRandomGetKeyCounter StatelessRandomNormalV2
        StatelessRandomUniformFullIntV2 StatelessRandomUniformIntV2 StatelessRandomUniformV2
        StatelessTruncatedNormalV2
    """,
    "_ops.random_truncated": "StatelessParameterizedTruncatedNormal",
    "_ops.reductions": "All Any EuclideanNorm Max Mean Min Prod Sum",
    "_ops.regexes": "RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace",
    "_ops.reordering": "InvertPermutation ReverseSequence Roll UnravelIndex",
    "_ops.reshaping": """
        BroadcastTo ConjugateTranspose EnsureShape ExpandDims Identity Reshape ReverseV2 Squeeze
        StopGradient Tile Transpose
    """,
    "_ops.resizing": """
        ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear ResizeBilinearGrad
        ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate ScaleAndTranslateGrad
    """,
    "_ops.resources": """
        AssignAddVariableOp AssignSubVariableOp AssignVariableOp DestroyResourceOp ReadVariableOp
        VarHandleOp VarIsInitializedOp
    """,
    "_ops.rounding": "Ceil Floor NextAfter Rint Round",
    "_ops.scans": "Cumprod Cumsum CumulativeLogsumexp",
    "_ops.scattering": """
        ScatterNd TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub
        TensorScatterUpdate
    """,
    "_ops.scripts": "UnicodeScript",
    "_ops.segments": """
        SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum UnsortedSegmentMax
        UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum
    """,
    "_ops.sequence_examples": "ParseSequenceExampleV2",
    "_ops.serialization": """
        DecodeJSONExample DeserializeManySparse ParseTensor SerializeManySparse SerializeSparse
        SerializeTensor
    """,
    "_ops.sets": """
        DenseToDenseSetOperation DenseToSparseSetOperation SetSize SparseToSparseSetOperation
    """,
    "_ops.sizes": "BroadcastArgs BroadcastGradientArgs Rank Shape Size",
    "_ops.slicing": "ResourceStridedSliceAssign Slice StridedSlice StridedSliceGrad",
    "_ops.softmax": "LogSoftmax Softmax SparseSoftmaxCrossEntropyWithLogits",
    "_ops.solvers": "MatrixInverse MatrixSolve MatrixTriangularSolve",
    "_ops.sorting": "InTopKV2 LowerBound TopKV2 UpperBound",
    "_ops.sparse": """
        SparseConcat SparseFillEmptyRows SparseReorder SparseReshape SparseSlice SparseSplit
        SparseToDense
    """,
    "_ops.sparse_maths": """
        SparseAdd SparseAddGrad SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul
        SparseSparseMaximum SparseSparseMinimum SparseTensorDenseAdd SparseTensorDenseMatMul
    """,
    "_ops.sparse_reductions": """
        RaggedBincount SparseBincount SparseReduceMax SparseReduceMaxSparse SparseReduceSum
        SparseReduceSumSparse SparseSegmentMean SparseSegmentMeanWithNumSegments SparseSegmentSqrtN
        SparseSegmentSqrtNWithNumSegments SparseSegmentSum SparseSegmentSumWithNumSegments
        SparseSoftmax
    """,
    "_ops.special": """
        BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1
        BesselK1e BesselY0 BesselY1 Dawsn Erfinv Expint FresnelCos FresnelSin Ndtri Spence
    """,
    "_ops.spectra": "Eig SelfAdjointEigV2 Svd",
    "_ops.squares": "L2Loss LRN",
    "_ops.strings": """
        ReduceJoin StringJoin StringLength StringLower StringStrip StringUpper Substr
        UnsortedSegmentJoin
    """,
    "_ops.suppression": """
        CombinedNonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
        NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps
    """,
    "_ops.tables": """
        HashTableV2 InitializeTableV2 LookupTableExportV2 LookupTableFindV2 LookupTableImportV2
        LookupTableInsertV2 LookupTableRemoveV2 LookupTableSizeV2 MutableDenseHashTableV2
        MutableHashTableOfTensorsV2 MutableHashTableV2
    """,
    "_ops.tokens": "StringNGrams StringSplit StringSplitV2",
    "_ops.transcendental": """
        Acos Acosh Asin Asinh Atan Atan2 Atanh Cos Cosh Erf Erfc Exp Expm1 Log Log1p Rsqrt RsqrtGrad
        Sigmoid SigmoidGrad Sin Sinh Sqrt SqrtGrad Tan Tanh TanhGrad
    """,
    "_ops.unicode": "UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode UnicodeTranscode",
    "_ops.variable_scatter": """
        ResourceGather ResourceGatherNd ResourceScatterAdd ResourceScatterDiv ResourceScatterMax
        ResourceScatterMin ResourceScatterMul ResourceScatterNdAdd ResourceScatterNdMax
        ResourceScatterNdMin ResourceScatterNdSub ResourceScatterNdUpdate ResourceScatterSub
        ResourceScatterUpdate VariableShape
    """,
    "_ops.zero_guards": "MulNoNan Xdivy Xlog1py Xlogy",
}
