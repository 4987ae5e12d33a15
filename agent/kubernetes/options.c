#include "agent/kubernetes/options.h"

#include "agent/kubernetes/pod.h"
#include "tally/wire/batch.h"

#define LETTERS_AND_DIGITS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS

static bool has_only(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

const char *pod_label_key(const char *text)
{
	return strchr(text, '=') ? strchr(text, '=') + 1 : text;
}

char *pod_label_name(const char *text)
{
	return strchr(text, '=') ? g_strndup(text, strcspn(text, "="))
				 : g_strcanon(g_strdup(text), LETTERS_AND_DIGITS, '_');
}

bool kubernetes_check_url(const char *url, GError **error)
{
	const char *scheme = g_uri_peek_scheme(url) ?: "";

	return ((g_str_equal(scheme, "https") || g_str_equal(scheme, "http")) &&
		g_uri_is_valid(url, G_URI_FLAGS_NONE, NULL) && !strpbrk(url, "@?#")) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "the API server's address is not a plain http or https URL\n"
			  "  give the one that `kubectl cluster-info` prints");
}

bool kubernetes_check_node(const char *node, GError **error)
{
	return (has_only(node, G_CSET_a_2_z G_CSET_DIGITS "-.") &&
		strlen(node) <= POD_MAX_NAME_BYTES) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "'%.64s' is not the name of a Kubernetes node\n"
			  "  give --kubernetes-node the one that `kubectl get nodes` prints",
			  node);
}

bool kubernetes_check_pod_label(const char *text, GError **error)
{
	g_autofree char *name = pod_label_name(text);
	const char *key = pod_label_key(text);

	if (!has_only(key, LETTERS_AND_DIGITS "-_./"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%.64s' is not the key of a pod's label\n"
				  "  give one key each time, such as app.kubernetes.io/name",
				  key);
	return tally_label_check(name, "", NULL) ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "samples cannot have a pod's label under the name '%.64s'\n"
			  "  give it another, as in my_label=%s",
			  name, key);
}
