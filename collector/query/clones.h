/*
 * Tells apart machines that share an agent id, as those made from one image do if the image had the
 * agent's state in it. They show as runs of one capture that overlap in time. An agent that was
 * only renamed or restarted has no such runs, and stays one machine.
 */
#pragma once

#include <glib.h>

/*
 * Sets the `machine` of each struct source_info. They are in order of agent. `text` keeps the
 * names.
 */
void clones_tell_apart(GPtrArray *sources, GStringChunk *text);
