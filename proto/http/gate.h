/* Decides, from its first line and headers, which route a request is for and whether it may pass.
 */
#pragma once

#include "proto/http/request.h"

#define GATE_DIGEST_BYTES 32

struct gate_token {
	bool set;
	uint8_t digest[GATE_DIGEST_BYTES];
};

struct gate {
	GArray *routes; /* of struct route */
	struct gate_token tokens[TALLY_ACCESSES];
	bool open; /* reading and ingest need no token */
};

/* Tokens are by their access, and NULL where there is none. */
void gate_init(struct gate *gate, char *const *tokens, bool open);
void gate_clear(struct gate *gate);

/* Sets the request's route and id as far as they can be told. */
bool gate_admit(const struct gate *gate, TallyRequest *request, GError **error);
