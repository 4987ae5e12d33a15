/* Where one version of PHP keeps what a walk needs. The BPF program compiles this too. */
#pragma once

#include <stdint.h>

/* Offsets in bytes, unless a comment says otherwise. */
struct php_layout {
	uint16_t minor; /* the version */
	uint16_t globals_frame;
	uint16_t frame_opline, frame_function, frame_flags, frame_previous;
	uint16_t top_frame_bit; /* marks the first frame of one native call of the interpreter */
	uint16_t function_type, function_name, function_class;
	uint16_t function_file, function_first_line, function_oplines, function_n_oplines;
	uint16_t built_in_type; /* a value */
	uint16_t class_name;
	uint16_t opline_line, opline_bytes;
	uint16_t string_size, string_text;
};

/* The details of a walk_target. */
struct php_target {
	uint64_t globals; /* the address of executor_globals */
	struct php_layout layout;
};

/* It ends with a version of 0. */
extern const struct php_layout php_layouts[];
