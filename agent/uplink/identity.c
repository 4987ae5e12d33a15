#include "agent/uplink/identity.h"

#include <sys/utsname.h>

#include "agent/uplink/seed.h"
#include "tally/base/hex.h"
#include "tally/base/list.h"

#define ID_DIGITS (2 * (size_t)TALLY_ID_BYTES)

static char *read_trimmed(const char *path, GError **error)
{
	char *text = NULL;

	return g_file_get_contents(path, &text, NULL, error) ? g_strstrip(text) : NULL;
}

/* Hashed, because the machine's id is meant to stay on its machine. */
static char *id_on_this_machine(const char *seed)
{
	g_autofree char *machine = read_trimmed("/etc/machine-id", NULL);
	g_autofree char *all = g_strjoin("/", "tally", machine ?: "", seed, NULL);
	char *id = g_compute_checksum_for_string(G_CHECKSUM_SHA256, all, -1);

	id[ID_DIGITS] = '\0';
	return id;
}

static void label_free(void *data)
{
	Tally__Label *label = data;

	g_free(label->name.data);
	g_free(label->value.data);
	g_free(label);
}

static void split_labels(Identity *identity)
{
	g_ptr_array_set_size(identity->labels, 0);
	for (char **text = identity->label_texts; *text; text++) {
		Tally__Label *label = g_new(Tally__Label, 1);
		size_t length = strcspn(*text, "=");

		tally__label__init(label);
		label->name = tally_bytes(g_strndup(*text, length));
		label->value = tally_bytes(g_strdup(*text + length + 1));
		g_ptr_array_add(identity->labels, label);
	}
}

static Identity *assemble(const char *agent, const char *host, char *const *labels)
{
	Identity *identity = g_atomic_rc_box_new0(Identity);

	identity->agent = g_strdup(agent);
	identity->run = seed_random();
	tally_hex_decode(identity->agent, identity->agent_id, TALLY_ID_BYTES);
	tally_hex_decode(identity->run, identity->run_id, TALLY_ID_BYTES);
	identity->boot_id = read_trimmed("/proc/sys/kernel/random/boot_id", NULL);
	identity->host = g_strdup(host);
	identity->label_texts = labels ? g_strdupv((GStrv)labels) : g_new0(char *, 1);
	identity->labels = g_ptr_array_new_with_free_func(label_free);
	split_labels(identity);
	return identity;
}

bool identity_check_host(const char *host, GError **error)
{
	if (host && (!*host || strlen(host) > TALLY_MAX_LABEL_BYTES))
		return tally_fail(error, TALLY_ERROR_INVALID, "a host's name has 1 to %d bytes",
				  TALLY_MAX_LABEL_BYTES);
	return true;
}

bool identity_check_labels(char *const *labels, GError **error)
{
	for (size_t i = 0; labels && labels[i]; i++) {
		size_t length = strcspn(labels[i], "=");
		g_autofree char *name = g_strndup(labels[i], length);

		if (i == TALLY_MAX_LABELS)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "an agent has at most %d labels", TALLY_MAX_LABELS);
		if (!labels[i][length])
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "the label '%s' has no value\n  write NAME=VALUE", name);
		if (!tally_label_check(name, labels[i] + length + 1, error))
			return false;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strncmp(labels[earlier], labels[i], length + 1) == 0)
				return tally_fail(error, TALLY_ERROR_INVALID,
						  "the label '%s' is given twice", name);
	}
	return true;
}

char *identity_system_host(void)
{
	struct utsname system;

	return g_strdup(uname(&system) == 0 && *system.nodename ? system.nodename : "localhost");
}

Identity *identity_new(const char *state_dir, const char *host, char *const *labels, GError **error)
{
	if (!identity_check_host(host, error) || !identity_check_labels(labels, error))
		return NULL;

	bool cloned = false;
	g_autofree char *name = g_strdup(host) ?: identity_system_host();
	g_autofree char *seed =
		state_dir ? seed_load(state_dir, name, &cloned, error) : g_strdup(name);

	if (!seed)
		return NULL;

	g_autofree char *agent = id_on_this_machine(seed);
	Identity *identity = assemble(agent, name, labels);

	identity->cloned = cloned;
	return identity;
}

Identity *identity_new_agent(const Identity *identity, const char *state_dir)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *seed = seed_renew(state_dir, identity->host, &error);

	if (!seed) {
		g_warning("the new agent id lasts only until a reload: %s", error->message);
		seed = seed_random();
	}

	g_autofree char *agent = id_on_this_machine(seed);
	Identity *next = assemble(agent, identity->host, identity->label_texts);

	next->cloned = true;
	return next;
}

Identity *identity_new_run(const Identity *identity)
{
	return assemble(identity->agent, identity->host, identity->label_texts);
}

void identity_set_label(Identity *identity, const char *name, const char *value)
{
	g_autofree char *prefix = g_strconcat(name, "=", NULL);
	GPtrArray *texts = tally_list_new(NULL);

	tally_list_add(texts, g_strconcat(prefix, value, NULL));
	for (char **text = identity->label_texts; *text; text++)
		if (!g_str_has_prefix(*text, prefix))
			tally_list_add(texts, g_strdup(*text));
	g_strfreev(identity->label_texts);
	identity->label_texts = (char **)g_ptr_array_free(texts, false);
	split_labels(identity);
}

const char *identity_label(const Identity *identity, const char *name)
{
	for (unsigned i = 0; i < identity->labels->len; i++) {
		const Tally__Label *label = identity->labels->pdata[i];

		if (g_str_equal(tally_str(label->name), name))
			return tally_str(label->value);
	}
	return NULL;
}

Identity *identity_ref(Identity *identity)
{
	return g_atomic_rc_box_acquire(identity);
}

static void identity_clear(void *data)
{
	Identity *identity = data;

	g_free(identity->agent);
	g_free(identity->run);
	g_free(identity->boot_id);
	g_free(identity->host);
	g_strfreev(identity->label_texts);
	g_ptr_array_unref(identity->labels);
}

void identity_unref(Identity *identity)
{
	if (identity)
		g_atomic_rc_box_release_full(identity, identity_clear);
}

void identity_stamp(Identity *identity, const char *capture, Tally__Batch *batch)
{
	batch->version = TALLY_WIRE_VERSION;
	batch->agent_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, identity->agent_id };
	batch->run_id = (ProtobufCBinaryData){ TALLY_ID_BYTES, identity->run_id };
	batch->sequence = __atomic_add_fetch(&identity->sequence, 1, __ATOMIC_RELAXED);
	batch->boot_id = tally_bytes(identity->boot_id);
	batch->host = tally_bytes(identity->host);
	batch->labels = (Tally__Label **)identity->labels->pdata;
	batch->n_labels = identity->labels->len;
	batch->capture = tally_bytes(capture);
}
