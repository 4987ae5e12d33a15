/* What the BPF program tells of a code object. Both it and the agent compile this header. */
#pragma once

#include "agent/bpf/protocol.h"
#include "agent/runtimes/python/layout.h"

#define MAX_LINE_TABLE_BYTES 16384

/* The fields of a code object that never change. The first four are addresses. */
struct python_code {
	uint64_t address, name, file, lines;
	uint64_t first_line;
};

struct python_text {
	uint16_t size;
	uint8_t width;	/* of a character, in bytes; 0 if the text was not read */
	uint8_t is_cut; /* it lacks its start */
};

struct python_note {
	struct note_header header;
	struct python_code code;
	uint64_t globals;
	uint64_t text_key; /* the result of code_key(); 0 if the text for it could not be read */
	struct python_text name, module, file;
	uint16_t lines_size;
	uint8_t minor, is_whole;
	uint8_t name_text[256], module_text[256], file_text[512];
	uint8_t lines[];
};
