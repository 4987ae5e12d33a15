/* Turns the notes of CPython's walker into named code. */
#pragma once

#include "agent/runtimes/interpreter/codes.h"
#include "agent/runtimes/python/layout.h"

void python_take_note(void *codes, const struct note_header *header, size_t size);
void python_complete_note(Codes *codes, const void *unread, const struct python_target *target,
			  pid_t tid);
