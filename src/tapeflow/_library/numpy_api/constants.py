"""The dtypes, constants and questions about dtypes that are NumPy's own."""

import numpy as np

bool_, object_, string_, unicode_, inexact = np.bool_, np.object_, np.bytes_, np.str_, np.inexact
int8, int16, int32, int64 = np.int8, np.int16, np.int32, np.int64
uint8, uint16, uint32, uint64 = np.uint8, np.uint16, np.uint32, np.uint64
float16, float32, float64 = np.float16, np.float32, np.float64
complex64, complex128 = np.complex64, np.complex128
e, inf, pi, newaxis = np.e, np.inf, np.pi, np.newaxis
iinfo, issubdtype = np.iinfo, np.issubdtype
