/* This thread's capabilities. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

bool rights_has(unsigned capability);

/*
 * Runs `abilities` with and without `capability`, and gives it up for good if both answers are the
 * same. Call it before other threads start, since each keeps its own capabilities.
 */
void rights_shed_unless_needed(unsigned capability, unsigned (*abilities)(void));
