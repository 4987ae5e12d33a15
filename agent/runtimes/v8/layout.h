/* Recognises V8, the engine of Node, and finds where that build keeps what a walk needs. */
#pragma once

#include "agent/process/runtime_file.h"

/* Offsets in bytes, unless a comment says otherwise. */
struct v8_layout {
	/* No symbol gives these, so the tests of each version check them by names and lines. */
	int node, major, minor; /* the versions of Node and of V8 */
	int code_data, code_positions, bytecode_positions;

	int function_shared, function_context;
	int shared_scope, shared_script;
	int scope_locals; /* a number of words */
	int bytecode_start;
	int code_size;
	int instructions_start;			       /* from the header that they follow */
	int data_literals, data_shared, data_inlining; /* indexes in optimised code's data */

	/* Instance types. */
	int bytecode_type, code_type, instructions_type, interpreter_data_type, feedback_type;
	int function_type, scope_type, script_type, shared_type, shared_wrapper_type;
	int bytes_type, trusted_bytes_type;
};

struct v8_file {
	struct runtime_file file;
	struct v8_layout layout;
};

/* The `file` of a struct v8_file, or NULL if there is no V8 in it. */
struct runtime_file *v8_recognise(const TallyElf *elf);
