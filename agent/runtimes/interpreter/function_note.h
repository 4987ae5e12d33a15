/*
 * The note of a function of Ruby or PHP: three texts. Its key is a hash of them, so it does not
 * matter that addresses are reused. Both the BPF program and the agent compile this header.
 */
#pragma once

#include "agent/bpf/protocol.h"

#define NOTE_TEXT_WORDS 32
#define NOTE_TEXT_BYTES (NOTE_TEXT_WORDS * sizeof(uint64_t))

enum text_role { TEXT_OWNER, TEXT_NAME, TEXT_FILE, NOTE_TEXTS };

/* BPF cannot fault a page in, so it may have to leave a text in either of the middle states. */
enum text_state { TEXT_ABSENT, TEXT_IN_OBJECT, TEXT_LOCATED, TEXT_COPIED };

struct note_text {
	uint64_t state;
	uint64_t address; /* of the runtime's object, or once it is located, of its bytes */
	uint64_t size;
	uint64_t words[NOTE_TEXT_WORDS]; /* a longer text loses its start */
};

struct function_note {
	struct note_header header;
	uint32_t first_line;
	uint32_t is_singleton; /* a method of the class itself */
	struct note_text texts[NOTE_TEXTS];
};
