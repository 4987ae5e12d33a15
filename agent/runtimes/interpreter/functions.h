/* Turns a function_note into named code. */
#pragma once

#include "agent/runtimes/interpreter/codes.h"
#include "agent/runtimes/interpreter/function_note.h"

/* A note's texts as UTF-8, with "" for any that is absent. */
struct function_texts {
	const struct function_note *note;
	const char *owner, *name, *path;
};

/* Gives the qualified name, for g_free(). */
typedef char *(*function_namer)(const struct function_texts *texts);

/* "" until every text has been copied, since a name without its class could be another's. */
char *function_name(const struct function_note *note, function_namer namer);
void functions_take_note(Codes *codes, const struct note_header *header, size_t size,
			 function_namer namer);
/* Copies the located texts that it lacks from the thread's memory. */
void functions_complete_note(Codes *codes, struct function_note *note, pid_t tid,
			     function_namer namer);
