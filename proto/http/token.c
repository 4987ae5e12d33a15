#include <errno.h>
#include <string.h>
#include <sys/random.h>

#include "tally/file.h"
#include "tally/http.h"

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

char *tally_token_ensure(const char *path, GError **error)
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
