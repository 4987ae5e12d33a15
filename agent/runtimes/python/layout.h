/* Where one build of CPython keeps what a walk needs. The BPF program compiles this too. */
#pragma once

#include <stdint.h>

/* Offsets in bytes, unless a comment says otherwise. 0 where a version has no such field. */
struct python_layout {
	uint16_t minor, is_free_threaded; /* the version */

	uint16_t runtime_interpreters;
	uint16_t interpreter_next, interpreter_threads;
	uint16_t thread_next, thread_id, thread_frame, thread_cframe;
	uint16_t cframe_previous, cframe_frame;
	uint16_t frame_previous, frame_code, frame_globals, frame_position;
	uint16_t frame_is_entry, frame_owner, frame_bytecode_copy;
	uint16_t frame_bytes; /* up to the last of those */
	uint16_t entry_owner; /* the least owner of a frame that only marks a native call */

	uint16_t object_type;
	uint16_t code_name, code_file, code_first_line, code_lines, code_bytecode;
	uint16_t code_bytecode_copies, copies_entries;
	uint16_t bytes_size, bytes_data;
	uint16_t text_length, text_ascii_data, text_compact_data;
	uint16_t text_kind_bit, text_compact_bit, text_ascii_bit; /* bit numbers in the state */
	uint16_t dict_keys, keys_size, keys_kind, keys_indices;
};

/* The details of a walk_target. */
struct python_target {
	uint64_t runtime_state, code_type; /* the addresses of _PyRuntime and PyCode_Type */
	struct python_layout layout;
};
