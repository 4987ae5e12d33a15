/*
 * Where agents' long polls wait. A waiting poll costs a table entry and no thread. One thread reads
 * the current plans twice a second, however many wait, and so sees what other collectors started.
 * It also stops the plans whose hosts have all failed. Any thread may call.
 */
#pragma once

#include "collector/fleet/reports.h"
#include "tally/http/http.h"

#define POLLS_PARAMETERS "agent,run,host,label*,known,wait"

typedef struct Polls Polls;

Polls *polls_new(Store *store, Reports *reports);
/* After the server has stopped. */
void polls_free(Polls *polls);

/*
 * Takes a GET /v1/commands, and answers once the host's set differs from the one it knows.
 *
 * An agent has one poll at a time. So if a poll comes with the agent id and host name of one that
 * waits, and the waiting one is still listened to, there are two machines. The waiting one's answer
 * then has "id_in_use", and comes at once for an agent that can act on that.
 */
bool polls_add(Polls *polls, TallyRequest *request, GError **error);
/* The plans have changed, so there is no need to wait for the next reading. */
void polls_refresh(Polls *polls);
/* Calls `each` for each waiting host, with the time at which its poll came, until a call fails. */
typedef bool (*polls_host_fn)(void *context, const struct plan_host *host, int64_t polled_unix_ns,
			      GError **error);
bool polls_each_host(Polls *polls, polls_host_fn each, void *context, GError **error);
unsigned polls_count(Polls *polls);
