/* The collector's flags, which are also the keys of its config file. */
#pragma once

#include "collector/store/store.h"

typedef struct {
	char *config, *listen, *data, *open, *debuginfod;
	char *clickhouse, *clickhouse_cluster, *clickhouse_credentials_file, *clickhouse_ca_file;
	int64_t retention_ns, raw_retention_ns, host_expiry_ns, query_timeout_ns,
		regression_scan_ns;
	uint64_t max_size, max_sources, max_connections, max_host_rate, query_memory;
	char *token_file, *ingest_token_file, *read_token_file, *tls_cert, *tls_key;
	bool plain_http, migrate, check;
	bool confirm_expiry, confirmed_by_flag;
	GPtrArray *metric_rules; /* see metrics/rule.h */
} Settings;

/* Reads the command line and the config file that it names, and checks them. */
bool settings_parse(Settings *settings, char **argv, GError **error);
void settings_clear(Settings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Settings, settings_clear)

/* Borrows the settings' strings. */
struct store_options settings_store_options(const Settings *settings);
