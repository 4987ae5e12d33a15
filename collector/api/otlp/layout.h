/* Tells the earlier layouts of OTLP's profiles, which used the same route with other numbers. */
#pragma once

#include "tally/base/error.h"

/* Fails if the request, in protobuf, has a field whose type only an earlier layout gives it. */
bool layout_check(GBytes *packed, GError **error);
