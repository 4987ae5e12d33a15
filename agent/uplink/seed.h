/* The random seed of an agent's id, which its state folder keeps for one machine alone. */
#pragma once

#include "tally/base/error.h"

/* TALLY_ID_BYTES from the kernel's generator, in hex. */
char *seed_random(void);

/*
 * The seed in `state_dir`. A new one is stored if there is none, or if the folder has come from
 * another machine, which is logged and sets `cloned`.
 */
char *seed_load(const char *state_dir, const char *host, bool *cloned, GError **error);
/* Stores a new one. */
char *seed_renew(const char *state_dir, const char *host, GError **error);
