/*
 * Where agents' long polls wait. A waiting poll costs a table entry and no thread. One thread reads
 * the current plans twice a second, however many wait, and so sees what other collectors started.
 * Any thread may call.
 */
#pragma once

#include "collector/fleet/plan.h"
#include "tally/http/http.h"

#define LOBBY_PARAMETERS "agent,run,host,label*,known,wait"

typedef struct Lobby Lobby;

Lobby *lobby_open(Store *store);
/* After the server has stopped. */
void lobby_close(Lobby *lobby);

/* Takes a GET /v1/commands, and answers once the host's set differs from the one it knows. */
bool lobby_admit(Lobby *lobby, TallyRequest *request, GError **error);
/* The plans have changed, so there is no need to wait for the next reading. */
void lobby_refresh(Lobby *lobby);
/* Adds the waiting hosts that `selector` accepts, as agent id to host name. */
void lobby_add_hosts(Lobby *lobby, const TallySelector *selector, GHashTable *hosts);
unsigned lobby_size(Lobby *lobby);
