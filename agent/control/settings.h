/* The settings of `run`, from its flags and its config file. Read-only once parsed. */
#pragma once

#include "agent/control/condition.h"
#include "agent/kubernetes/options.h"
#include "tally/wire/order.h"

#define SETTINGS_MAX_ON_DEMAND 16

/* What the host's owner allows of captures that others ask for. */
struct limits {
	bool remote_control;
	uint64_t rate_hz;
	int64_t duration_ns;
	uint64_t captures;
};

/* A capture that waits for its condition. */
struct trigger {
	char *name;
	TallyOrder *order;
	bool has_condition;
	struct condition condition;
	int64_t cooldown_ns; /* from the end of one run to the next check */
};

typedef struct Settings {
	char *file;
	char *collector, *collector_token_file, *collector_ca_file;
	char *listen, *token_file, *read_token_file, *tls_cert, *tls_key;
	char *state, *host, *runtimes;
	GStrv labels;
	struct kubernetes_options kubernetes;
	int64_t flush_ns;
	uint64_t spool_bytes;
	struct limits limits;
	double cpu_budget_percent;
	uint64_t memory_bytes;

	bool plain_http, default_capture;
	TallyOrder default_order;     /* the flags that shape it */
	GPtrArray *captures;	      /* of TallyOrder: every always-on one, the default first */
	GPtrArray *triggers;	      /* of struct trigger */
	const struct Settings *whole; /* only while the file is read again: the first reading */
} Settings;

Settings *settings_parse(char *const *argv, GError **error);
void settings_free(Settings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_free)

/* Refuses a filter by a label that samples lack. Call it once the table of labels is complete. */
bool settings_check_includes(const Settings *settings, char *const *argv, GError **error);
/* The first key that differs and that only a restart can change, or NULL. */
const char *settings_need_restart(const Settings *running, const Settings *wanted);
