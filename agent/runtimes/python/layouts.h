#pragma once

#include "agent/runtimes/python/layout.h"

struct python_version {
	struct python_layout layout;
	/* From 3.13, where the build's own _Py_DebugOffsets has each value; 0 if it has none. */
	struct python_layout in_table;
};

/* It ends with a row whose minor version is 0. */
extern const struct python_version python_versions[];
