#include "agent/kubernetes/pod.h"

#define CONTAINER_ID_LENGTH 64
#define LOG_SUFFIX ".log"
/* A CronJob ends each Job's name with the minutes since 1970, which have 8 digits until 2160. */
#define CRON_DIGITS 8
/* The kubelet names a static pod's cgroup by this, and not by the UID that the API gave it. */
#define STATIC_POD_UID "kubernetes.io/config.mirror"

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text && strlen(text) <= POD_MAX_NAME_BYTES ? text : NULL;
}

/* "web-7d4b9" without "7d4b9" is "web". A name that does not end so stays whole. */
static char *without_suffix(const char *name, const char *suffix)
{
	size_t length = strlen(name);

	if (suffix && g_str_has_suffix(name, suffix) && length > strlen(suffix) + 1 &&
	    name[length - strlen(suffix) - 1] == '-')
		length -= strlen(suffix) + 1;
	return g_strndup(name, length);
}

static const char *scheduled_minute(const char *job)
{
	const char *dash = strrchr(job, '-');

	return dash && strspn(dash + 1, G_CSET_DIGITS) == CRON_DIGITS && !dash[1 + CRON_DIGITS]
		       ? dash + 1
		       : NULL;
}

static const json_t *find_controller(const json_t *metadata)
{
	const json_t *owners = json_object_get(metadata, "ownerReferences");

	for (size_t i = 0; i < json_array_size(owners); i++)
		if (json_is_true(json_object_get(json_array_get(owners, i), "controller")))
			return json_array_get(owners, i);
	return NULL;
}

/*
 * The name that stays the same when the pod is replaced. An owner's own owner is told from the name
 * that it gave, so the agent needs no right to read ReplicaSets or Jobs.
 */
static char *find_workload(const json_t *metadata)
{
	const json_t *owner = find_controller(metadata);
	const json_t *labels = json_object_get(metadata, "labels");
	const char *kind = text_at(owner, "kind"), *name = text_at(owner, "name");

	if (!kind || !name)
		return g_strdup(text_at(metadata, "name"));
	if (g_str_equal(kind, "Node"))
		return without_suffix(text_at(metadata, "name"), name);
	if (g_str_equal(kind, "Job"))
		return without_suffix(name, scheduled_minute(name));
	if (g_str_equal(kind, "ReplicaSet"))
		return without_suffix(name,
				      text_at(labels, "pod-template-hash")
					      ?: text_at(labels, "rollouts-pod-template-hash"));
	return g_strdup(name);
}

/* Anyone who may create a pod can annotate it, but the node owns a static pod's mirror. */
static const char *find_static_uid(const json_t *metadata)
{
	if (g_strcmp0(text_at(find_controller(metadata), "kind"), "Node") != 0)
		return NULL;
	return text_at(json_object_get(metadata, "annotations"), STATIC_POD_UID);
}

static Pod *pod_new(const char *uid, const char *namespace, const char *name)
{
	Pod *pod = g_new0(Pod, 1);

	pod->uid = g_strdup(uid);
	pod->fields[POD_NAMESPACE] = g_strdup(namespace);
	pod->fields[POD_NAME] = g_strdup(name);
	return pod;
}

Pod *pod_from_metadata(const json_t *metadata, const char *const *keys)
{
	const char *static_uid = find_static_uid(metadata);
	const char *uid = static_uid ?: text_at(metadata, "uid");

	if (!uid || !text_at(metadata, "namespace") || !text_at(metadata, "name"))
		return NULL;

	Pod *pod = pod_new(uid, text_at(metadata, "namespace"), text_at(metadata, "name"));

	pod->is_mirror = static_uid;
	pod->fields[POD_WORKLOAD] = find_workload(metadata);
	for (size_t i = 0; i < MAX_POD_LABELS && keys[i]; i++)
		pod->fields[POD_LABELS + i] =
			g_strdup(text_at(json_object_get(metadata, "labels"), keys[i]));
	return pod;
}

/* No name in Kubernetes has an underscore. */
static GStrv split_in_three(const char *name)
{
	g_auto(GStrv) parts = g_strsplit(name, "_", 4);

	if (g_strv_length(parts) != 3)
		return NULL;
	for (char **part = parts; *part; part++)
		if (!**part || strlen(*part) > POD_MAX_NAME_BYTES)
			return NULL;
	return g_steal_pointer(&parts);
}

Pod *pod_from_log_folder(const char *name)
{
	g_auto(GStrv) parts = split_in_three(name);

	return parts ? pod_new(parts[2], parts[0], parts[1]) : NULL;
}

void pod_free(Pod *pod)
{
	if (!pod)
		return;
	for (size_t i = 0; i < POD_FIELDS; i++)
		g_free(pod->fields[i]);
	g_free(pod->uid);
	g_free(pod);
}

char *pod_container_from_log_link(const char *name, char **id)
{
	g_auto(GStrv) parts = split_in_three(name);
	const char *dash = parts ? strrchr(parts[2], '-') : NULL;

	if (!dash || dash == parts[2] ||
	    strlen(dash + 1) != CONTAINER_ID_LENGTH + strlen(LOG_SUFFIX) ||
	    !g_str_has_suffix(dash, LOG_SUFFIX))
		return NULL;
	*id = g_strndup(dash + 1, CONTAINER_ID_LENGTH);
	return g_strndup(parts[2], dash - parts[2]);
}
