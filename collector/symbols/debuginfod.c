#include "collector/symbols/debuginfod.h"

#include <stdio.h>

#include "collector/symbols/child.h"
#include "tally/base/curl.h"

#define MAX_FILE_BYTES (1024 * MIB)
#define MAX_WAIT_NS (2 * NS_PER_S)
#define MAX_QUEUED 256
#define MAX_REMEMBERED 65536
#define ASK_AGAIN_S 600
#define STALL_TIMEOUT_S 90L /* a server may first have to unpack a large archive */
#define TRANSFER_TIMEOUT_S 600L

struct Debuginfod {
	Catalog *catalog;
	GStrv servers;
	GThreadPool *worker;
	gint stopping;
	GMutex lock;
	GCond progress;
	GHashTable *asked; /* from build ID to the monotonic second of asking */
	uint64_t n_asked, n_done;
};

static size_t write_part(char *data, size_t size, size_t count, void *file)
{
	if ((size_t)ftell(file) + count > MAX_FILE_BYTES)
		return 0;
	return fwrite(data, size, count, file);
}

static int is_stopping(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	return g_atomic_int_get(&((Debuginfod *)context)->stopping);
}

static bool download(Debuginfod *debuginfod, const char *server, const char *build_id, FILE *file,
		     GError **error)
{
	g_autofree char *url = g_strdup_printf("%s/buildid/%s/debuginfo", server, build_id);
	CURL *curl = curl_easy_init();
	long status = 0;

	tally_curl_set_up(curl, NULL);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TRANSFER_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1024L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_part);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, file);
	curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_stopping);
	curl_easy_setopt(curl, CURLOPT_XFERINFODATA, debuginfod);

	CURLcode result = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	curl_easy_cleanup(curl);
	if (result == CURLE_WRITE_ERROR || fflush(file) != 0)
		return tally_fail(error, TALLY_ERROR_TOO_LARGE, "the file is too large");
	if (result != CURLE_OK)
		return tally_fail(error, TALLY_ERROR_UNAVAILABLE, "%s", curl_easy_strerror(result));
	return status == 200 ||
	       tally_fail(error, status == 404 ? TALLY_ERROR_NOT_FOUND : TALLY_ERROR_UNAVAILABLE,
			  "the server answered %ld", status);
}

static bool fetch_one(Debuginfod *debuginfod, const char *server, const char *build_id,
		      GError **error)
{
	FILE *file = symbol_child_input(error);
	if (!file)
		return false;

	g_autoptr(SymbolIndex) index = download(debuginfod, server, build_id, file, error)
					       ? symbol_child_run(file, NULL, error)
					       : NULL;
	fclose(file);
	if (!index)
		return false;
	if (strcmp(index->build_id, build_id) != 0)
		return tally_fail(error, TALLY_ERROR_FAILED, "the server sent build ID %s",
				  index->build_id);

	g_autoptr(SymbolIndex) stored = catalog_add(debuginfod->catalog, index, error);
	return stored != NULL;
}

static void work(void *task, void *context)
{
	g_autofree char *build_id = task;
	Debuginfod *debuginfod = context;

	for (char **server = debuginfod->servers;
	     *server && !g_atomic_int_get(&debuginfod->stopping); server++) {
		g_autoptr(GError) error = NULL;

		if (fetch_one(debuginfod, *server, build_id, &error))
			break;
		if (!g_error_matches(error, TALLY_ERROR, TALLY_ERROR_NOT_FOUND))
			g_warning("no symbols for build ID %s from debuginfod: server %td: %s",
				  build_id, server - debuginfod->servers + 1, error->message);
	}

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&debuginfod->lock);
	debuginfod->n_done++;
	g_cond_broadcast(&debuginfod->progress);
}

static GStrv parse_servers(const char *urls, GError **error)
{
	g_auto(GStrv) words = g_strsplit_set(urls, " \t\n,", -1);
	g_autoptr(GStrvBuilder) servers = g_strv_builder_new();

	for (char **url = words; *url; url++) {
		const char *scheme = g_uri_peek_scheme(*url);

		if (!**url)
			continue;
		if (g_strcmp0(scheme, "http") != 0 && g_strcmp0(scheme, "https") != 0) {
			tally_error_set(error, TALLY_ERROR_INVALID,
					"--debuginfod takes a URL that starts with http:// or "
					"https://, or several");
			return NULL;
		}
		(*url)[strlen(*url) - g_str_has_suffix(*url, "/")] = '\0';
		g_strv_builder_add(servers, *url);
	}
	return g_strv_builder_end(servers);
}

Debuginfod *debuginfod_new(Catalog *catalog, const char *urls, GError **error)
{
	GStrv servers = parse_servers(urls, error);

	if (!servers)
		return NULL;

	Debuginfod *debuginfod = g_new0(Debuginfod, 1);
	debuginfod->catalog = catalog;
	debuginfod->servers = servers;
	debuginfod->worker = g_thread_pool_new(work, debuginfod, 1, false, NULL);
	debuginfod->asked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_mutex_init(&debuginfod->lock);
	g_cond_init(&debuginfod->progress);
	return debuginfod;
}

void debuginfod_free(Debuginfod *debuginfod)
{
	g_atomic_int_set(&debuginfod->stopping, true);
	g_thread_pool_free(debuginfod->worker, false, true);
	g_hash_table_unref(debuginfod->asked);
	g_mutex_clear(&debuginfod->lock);
	g_cond_clear(&debuginfod->progress);
	g_strfreev(debuginfod->servers);
	g_free(debuginfod);
}

static void ask(Debuginfod *debuginfod, const char *build_id)
{
	size_t now_s = tally_monotonic_ns() / NS_PER_S;
	void *asked_s;

	/* A build ID comes from an agent, and is about to become part of a URL. */
	if (!symbol_build_id_is_valid(build_id) || build_id[0] == 'x' ||
	    debuginfod->n_asked - debuginfod->n_done >= MAX_QUEUED)
		return;
	if (g_hash_table_lookup_extended(debuginfod->asked, build_id, NULL, &asked_s) &&
	    now_s - GPOINTER_TO_SIZE(asked_s) < ASK_AGAIN_S)
		return;
	if (g_hash_table_size(debuginfod->asked) >= MAX_REMEMBERED)
		g_hash_table_remove_all(debuginfod->asked);
	g_hash_table_insert(debuginfod->asked, g_strdup(build_id), GSIZE_TO_POINTER(now_s));
	g_thread_pool_push(debuginfod->worker, g_strdup(build_id), NULL);
	debuginfod->n_asked++;
}

bool debuginfod_fetch(Debuginfod *debuginfod, const GPtrArray *build_ids, int64_t deadline_ns)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&debuginfod->lock);
	uint64_t n_before = debuginfod->n_asked;
	int64_t wait_ns = MAX_WAIT_NS;

	for (size_t i = 0; i < build_ids->len; i++)
		ask(debuginfod, build_ids->pdata[i]);

	uint64_t n_asked = debuginfod->n_asked;
	if (n_asked == n_before)
		return false;
	if (deadline_ns)
		wait_ns = MIN(wait_ns, (deadline_ns - tally_monotonic_ns()) / 2);

	int64_t until_us = g_get_monotonic_time() + wait_ns / NS_PER_US;
	while (debuginfod->n_done < n_asked &&
	       g_cond_wait_until(&debuginfod->progress, &debuginfod->lock, until_us))
		continue;
	return true;
}
