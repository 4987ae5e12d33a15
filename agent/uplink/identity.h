/* Whom a batch is from, and its place in their run. Counted references; any thread. */
#pragma once

#include "tally/wire/batch.h"

typedef struct Identity {
	uint8_t agent_id[TALLY_ID_BYTES], run_id[TALLY_ID_BYTES];
	char *agent, *run; /* the same in hex */
	char *boot_id, *host;
	GStrv label_texts; /* each as NAME=VALUE */
	GPtrArray *labels; /* of Tally__Label */
	uint64_t sequence;
	bool cloned; /* the state folder had come from another machine, so the agent id is new */
} Identity;

/*
 * The agent id follows from the machine and the seed in `state_dir`: see seed.h. A command with no
 * state passes NULL, and the host's name is the seed. `host` may be NULL for the system's, and so
 * may `labels`.
 */
Identity *identity_new(const char *state_dir, const char *host, char *const *labels,
		       GError **error);
/* The same agent in a new run, whose sequence starts again. */
Identity *identity_new_run(const Identity *identity);
/* The same host with a new agent id, for when a clone has the old one. */
Identity *identity_new_agent(const Identity *identity, const char *state_dir);
Identity *identity_ref(Identity *identity);
void identity_unref(Identity *identity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Identity, identity_unref)

/* For a new run that has not been shared yet. It takes the place of a namesake. */
void identity_set_label(Identity *identity, const char *name, const char *value);
/* NULL if it has no such label. */
const char *identity_label(const Identity *identity, const char *name);

/* The system's host name as it is now. */
char *identity_system_host(void);

/* Checks what identity_new() would. */
bool identity_check_host(const char *host, GError **error);
bool identity_check_labels(char *const *labels, GError **error);

/* Sets the version, ids, next sequence number, host, labels and capture. The batch borrows them. */
void identity_stamp(Identity *identity, const char *capture, Tally__Batch *batch);
