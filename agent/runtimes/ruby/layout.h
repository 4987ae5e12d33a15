/* Where one version of Ruby keeps what a walk needs. The BPF program compiles this too. */
#pragma once

#include <stdint.h>

/* Where a class keeps its name, and a singleton class the object that it belongs to. */
enum ruby_class_form { CLASS_VARIABLE_TABLE, CLASS_VARIABLE_ARRAY, CLASS_FIELDS };

/* What differs between versions. Offsets are in bytes. objects.h has those that do not. */
struct ruby_layout {
	uint16_t minor_version; /* 100 times the major, plus the minor */
	uint16_t frame_bytes;
	uint16_t body_lines;
	uint16_t class_form, class_name, class_attached;
	uint16_t singleton_flag;
};

/* The details of a walk_target. */
struct ruby_target {
	uint64_t context_index; /* the address of the tls_index of ruby_current_ec */
	uint64_t symbols;	/* and of ruby_global_symbols */
	struct ruby_layout layout;
};
