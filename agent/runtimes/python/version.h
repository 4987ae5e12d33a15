/* Recognises CPython in a program or a library, and finds the layout of that build. */
#pragma once

#include "agent/process/runtime_file.h"
#include "agent/runtimes/python/layout.h"
#include "tally/elf/elf.h"

struct python_file {
	struct runtime_file file;
	struct python_target target; /* with the file's own addresses */
};

/* The `file` of a struct python_file, or NULL if this is no CPython. */
struct runtime_file *python_recognise(const TallyElf *elf);
