#include "proto/http/token.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "tally/base/file.h"

#define MAX_FILE_BYTES 4096
#define RANDOM_BYTES 32

char *tally_token_read(const char *path, GError **error)
{
	g_autoptr(GBytes) bytes = tally_file_read(path, "token file", MAX_FILE_BYTES, error);
	size_t size;

	if (!bytes)
		return NULL;

	const char *text = g_bytes_get_data(bytes, &size);
	g_autofree char *token =
		g_strstrip(g_strdup(text + (g_str_has_prefix(text, "\xef\xbb\xbf") ? 3 : 0)));
	bool valid = *token && strlen(text) == size;

	for (const char *at = token; *at; at++)
		valid = valid && g_ascii_isgraph(*at);
	if (!valid)
		tally_error_set(error, TALLY_ERROR_INVALID,
				"the token file %s must hold one word of printable ASCII\n  "
				"make one with: head -c 24 /dev/urandom | base64",
				path);
	return valid ? g_steal_pointer(&token) : NULL;
}

static char *read_or_make(const char *path, GError **error)
{
	uint8_t secret[RANDOM_BYTES];

	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return tally_token_read(path, error);
	if (getrandom(secret, sizeof(secret), 0) != sizeof(secret)) {
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot make a token: %s",
				g_strerror(errno));
		return NULL;
	}

	g_autofree char *token =
		g_compute_checksum_for_data(G_CHECKSUM_SHA256, secret, sizeof(secret));
	g_autofree char *line = g_strconcat(token, "\n", NULL);

	if (!g_file_set_contents_full(path, line, -1,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
				      0600, error))
		return NULL;
	return g_steal_pointer(&token);
}

bool token_read_all(const struct tally_server_options *options, char **tokens, GError **error)
{
	const char *const files[TALLY_ACCESSES] = {
		[ACCESS_READ] = options->read_token_file,
		[ACCESS_INGEST] = options->ingest_token_file,
		[ACCESS_ADMIN] = options->admin_token_file,
	};

	for (size_t access = 0; access < TALLY_ACCESSES; access++)
		if (files[access] && !(tokens[access] = tally_token_read(files[access], error)))
			return false;
	if (!files[ACCESS_ADMIN]) {
		tokens[ACCESS_ADMIN] = read_or_make(options->made_token_file, error);
		if (!tokens[ACCESS_ADMIN])
			return false;
		g_message("the admin token is in %s", options->made_token_file);
	}
	for (size_t access = 0; access < ACCESS_ADMIN; access++)
		if (g_strcmp0(tokens[access], tokens[ACCESS_ADMIN]) == 0)
			g_warning("%s holds the admin token, so whoever has it can start captures",
				  files[access]);
	return true;
}
