#include "proto/http/token.h"

#include <gnutls/crypto.h>
#include <string.h>

#include "proto/http/watched_file.h"
#include "tally/base/file.h"
#include "tally/base/list.h"
#include "tally/base/text.h"

#define MAX_FILE_BYTES (64 * KIB)
#define RANDOM_BYTES 32

struct TokenFile {
	struct watched_file source;
	GMutex lock;
	char **hashes;
};

char *tally_token_hash(const char *token)
{
	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

char *tally_token_make(GError **error)
{
	uint8_t secret[RANDOM_BYTES];
	int status = gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof(secret));

	if (status == 0)
		return g_compute_checksum_for_data(G_CHECKSUM_SHA256, secret, sizeof(secret));
	tally_error_set(error, TALLY_ERROR_FAILED, "cannot make a token: %s",
			gnutls_strerror(status));
	return NULL;
}

static bool is_word(const char *text)
{
	while (g_ascii_isgraph(*text))
		text++;
	return !*text;
}

static char **refuse_file(const char *path, const char *fault, GError **error)
{
	tally_error_set(
		error, TALLY_ERROR_INVALID,
		"the token file %s %s\n"
		"  each line is a token, which is one word of printable ASCII, or a comment "
		"that starts with #\n"
		"  make a token with: head -c 24 /dev/urandom | base64",
		path, fault);
	return NULL;
}

char **token_parse(const char *text, size_t size, const char *path, GError **error)
{
	g_autofree char *copy = g_strndup(text, size);
	g_autoptr(GPtrArray) tokens = tally_list_new(g_free);

	if (strlen(copy) != size)
		return refuse_file(path, "holds NUL bytes, as UTF-16 does", error);
	for (char *cr = strchr(copy, '\r'); cr; cr = strchr(cr + 1, '\r'))
		*cr = cr[1] == '\n' ? ' ' : '\n';

	g_auto(GStrv) lines = g_strsplit(copy, "\n", -1);

	for (unsigned i = 0; lines[i]; i++) {
		/* Files that were joined with cat may each have had a byte order mark. */
		char *line = g_strstrip(lines[i] + tally_text_bom_size(lines[i], strlen(lines[i])));

		if (!*line || *line == '#')
			continue;
		if (!is_word(line)) {
			g_autofree char *fault = g_strdup_printf("has a bad line %u", i + 1);

			return refuse_file(path, fault, error);
		}
		tally_list_add(tokens, g_strdup(line));
	}
	if (!tokens->len)
		return refuse_file(path, "holds no token", error);
	return (char **)g_ptr_array_free(g_steal_pointer(&tokens), FALSE);
}

static char **parse_bytes(GBytes *bytes, const char *path, GError **error)
{
	return bytes ? token_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), path,
				   error)
		     : NULL;
}

char *tally_token_read(const char *path, GError **error)
{
	g_autoptr(GBytes) bytes = tally_file_read(path, "token file", MAX_FILE_BYTES, error);
	g_auto(GStrv) tokens = parse_bytes(bytes, path, error);

	return tokens ? g_strdup(tokens[0]) : NULL;
}

static bool make_file(const char *path, GError **error)
{
	g_autofree char *token = tally_token_make(error);
	g_autofree char *line = token ? g_strconcat(token, "\n", NULL) : NULL;

	return line && g_file_set_contents_full(path, line, -1,
						G_FILE_SET_CONTENTS_CONSISTENT |
							G_FILE_SET_CONTENTS_DURABLE,
						0600, error);
}

static bool load(TokenFile *file, GError **error)
{
	char **tokens =
		parse_bytes(watched_file_content(&file->source, error), file->source.path, error);

	if (!tokens)
		return false;
	for (char **token = tokens; *token; token++) {
		g_autofree char *plain = *token;

		*token = tally_token_hash(plain);
	}
	g_mutex_lock(&file->lock);
	g_strfreev(file->hashes);
	file->hashes = tokens;
	g_mutex_unlock(&file->lock);
	return true;
}

TokenFile *token_file_open(const char *path, bool make, GError **error)
{
	if (make && !g_file_test(path, G_FILE_TEST_EXISTS) && !make_file(path, error))
		return NULL;

	TokenFile *file = g_new0(TokenFile, 1);

	g_mutex_init(&file->lock);
	if (watched_file_open(&file->source, path, "token file", MAX_FILE_BYTES, error) &&
	    load(file, error))
		return file;
	token_file_free(file);
	return NULL;
}

void token_file_free(TokenFile *file)
{
	watched_file_clear(&file->source);
	g_mutex_clear(&file->lock);
	g_strfreev(file->hashes);
	g_free(file);
}

bool token_file_reload(TokenFile *file)
{
	g_autoptr(GError) error = NULL;

	if (!watched_file_changed(&file->source))
		return false;
	if (!load(file, &error)) {
		g_warning("the tokens in use stay: %s", error->message);
		return false;
	}

	unsigned count = g_strv_length(file->hashes);

	g_message("reloaded %s, which has %u token%s", file->source.path, count,
		  count == 1 ? "" : "s");
	return true;
}

const char *token_file_path(const TokenFile *file)
{
	return file->source.path;
}

bool token_file_accepts(TokenFile *file, const char *token)
{
	g_autofree char *hash = tally_token_hash(token);
	bool accepted = false;

	g_mutex_lock(&file->lock);
	for (char **known = file->hashes; *known; known++)
		accepted |= gnutls_memcmp(*known, hash, strlen(hash)) == 0;
	g_mutex_unlock(&file->lock);
	return accepted;
}

bool token_file_overlaps(const TokenFile *file, const TokenFile *other)
{
	for (char **hash = file->hashes; *hash; hash++)
		if (g_strv_contains((const char *const *)other->hashes, *hash))
			return true;
	return false;
}
