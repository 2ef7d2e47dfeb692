/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/options.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define PREFIX "FI_RDMASTOR_"
#define PATH_DIR "/dev/shm"

enum unit {
	COUNT,
	BYTES,
	MSEC,
	SWITCH
};

static const struct option {
	const char *name;
	size_t offset;
	enum unit unit;
	unsigned int preset, min, max;
	const char *help;
} table[] = {
#define FIELD(name) #name, offsetof(struct rs_options, name)
	{ FIELD(interface_credits), COUNT, 64, 1, 65536,
	  "Transfers that an endpoint has under way at once" },
	{ FIELD(peer_credits), COUNT, 8, 1, 256,
	  "Transfers under way to one peer at once" },
	{ FIELD(conn_sends), COUNT, 4, 1, 256,
	  "Sends under way on one connection at once; messages beyond them are packed" },
	{ FIELD(rx_window), COUNT, 64, RS_WINDOW_FLOOR, RS_WINDOW_CEILING,
	  "The most receive buffers granted to one peer" },
	{ FIELD(rx_reserve), COUNT, 64, 0, 65536,
	  "Receive buffers that busy peers share, beyond the three that each has" },
	{ FIELD(srq), SWITCH, 1, 0, 1,
	  "Share one receive queue among connections, where the device can" },
	{ FIELD(max_peers), COUNT, 4096, 2, 1U << 20,
	  "The most connections of one endpoint; it sizes the shared receive queue" },
	{ FIELD(eager_limit), BYTES, 48 * 1024, RS_INJECT_SIZE,
	  RS_EAGER_CEILING,
	  "The largest message that is copied; the receiver reads larger ones" },
	{ FIELD(header_keys), COUNT, 64, 0, 65536,
	  "Large sends that may carry a key before they are matched" },
	{ FIELD(unexpected_budget), BYTES, 16U << 20, 0, UINT32_MAX,
	  "Memory for unexpected messages, past which senders keep their payloads" },
	{ FIELD(unexpected_limit), BYTES, 256U << 20, 0, UINT32_MAX,
	  "Memory for unexpected messages, past which their senders have to wait" },
	{ FIELD(mr_cache_size), COUNT, 16384, 0, 1U << 24,
	  "Pinned ranges that a domain keeps; 0 turns the cache and its monitor off" },
	{ FIELD(windows), COUNT, 128, 1, 16384,
	  "Memory windows that a domain allocates; further keys are regions" },
	{ FIELD(window_type), COUNT, 1, 0, 2,
	  "1 binds windows on a side queue; 2 on the connection, for the peer to invalidate; 0 uses none" },
	{ FIELD(fmr_mappings), COUNT, 1024, 1, 1U << 20,
	  "Page lists that may be mapped at once" },
	{ FIELD(nearest), COUNT, 1, 0, 2,
	  "Offer the nearest port first: 0 never; 1 among a subnet's ports that reach each other; 2 among all" },
	{ FIELD(tos), COUNT, 0, 0, 255,
	  "The IP type-of-service byte, unless the hints have a tclass; 0 leaves the system's" },
	{ FIELD(ack_timeout), MSEC, 0, 0, 3600000,
	  "How long the device waits for an acknowledgement before it resends; 0 leaves rdma_cm's choice" },
	{ FIELD(rnr_retry), COUNT, 6, 0, 7,
	  "Retries when the receiver is not ready, which the credits rule out" },
	{ FIELD(connect_timeout), MSEC, 30000, 1, 3600000,
	  "How long to try to reach a peer" },
	{ FIELD(peer_timeout), MSEC, 30000, 100, 3600000,
	  "How soon a dead or unreachable peer is found" },
	{ FIELD(path_lifetime), MSEC, 60000, 0, 86400000,
	  "The longest that a path record is used; 0 keeps none" },
	{ FIELD(linger), MSEC, 10000, 0, 3600000,
	  "How long closing an endpoint waits for queued messages to arrive" },
	{ FIELD(stats), SWITCH, 0, 0, 1,
	  "Print an endpoint's counters to standard error when it closes" },
#undef FIELD
};

/* What may follow a number, or for a switch stand in its place. */
static const struct word {
	enum unit unit;
	const char *text;
	unsigned int value;
} words[] = {
	{ BYTES, "k", 1U << 10 }, { BYTES, "kib", 1U << 10 },
	{ BYTES, "m", 1U << 20 }, { BYTES, "mib", 1U << 20 },
	{ BYTES, "g", 1U << 30 }, { BYTES, "gib", 1U << 30 },
	{ MSEC, "ms", 1 },	  { MSEC, "s", 1000 },
	{ SWITCH, "yes", 1 },	  { SWITCH, "no", 0 },
	{ SWITCH, "true", 1 },	  { SWITCH, "false", 0 },
	{ SWITCH, "on", 1 },	  { SWITCH, "off", 0 },
};

static const char *const unit_names[] = {
	[COUNT] = "a whole number",
	[BYTES] = "a size in bytes",
	[MSEC] = "a time in milliseconds",
	[SWITCH] = "a switch",
};

void rs_options_define(void)
{
	/* As strings: libfabric would read "8x" as 8 and "many" as 0. */
	for (size_t i = 0; i < RS_ARRAY_SIZE(table); i++)
		fi_param_define(&rs_provider, table[i].name, FI_PARAM_STRING,
				"%s (%s from %u to %u; default %u)",
				table[i].help, unit_names[table[i].unit],
				table[i].min, table[i].max, table[i].preset);
	fi_param_define(
		&rs_provider, "path_dir", FI_PARAM_STRING,
		"The folder, local to the node and emptied at boot, in which processes share path records (default " PATH_DIR
		")");
}

static const char *skip_space(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

static const struct word *find_word(enum unit unit, const char *text)
{
	for (size_t i = 0; i < RS_ARRAY_SIZE(words); i++) {
		size_t len = strlen(words[i].text);

		if (words[i].unit == unit &&
		    !strncasecmp(text, words[i].text, len) &&
		    !*skip_space(text + len))
			return &words[i];
	}
	return NULL;
}

static bool parse(const struct option *option, const char *text,
		  uint64_t *value)
{
	bool has_number = isdigit((unsigned char)*text);
	const struct word *word;

	*value = 0;
	for (; isdigit((unsigned char)*text) && *value <= UINT32_MAX; text++)
		*value = *value * 10 + (uint64_t)(*text - '0');
	text = skip_space(text);
	if (!*text)
		return true;

	word = find_word(option->unit, text);
	if (!word || has_number == (option->unit == SWITCH))
		return false;
	*value = has_number ? *value * word->value : word->value;
	return true;
}

/* Where the setting is bad, *@value is of no use. */
static bool read_option(const struct option *option, char **text,
			uint64_t *value)
{
	*text = NULL;
	*value = option->preset;
	fi_param_get_str(&rs_provider, option->name, text);
	return !*text || !*skip_space(*text) ||
	       (parse(option, skip_space(*text), value) &&
		*value >= option->min && *value <= option->max);
}

static const char *read_path_dir(void)
{
	char *text = NULL;

	fi_param_get_str(&rs_provider, "path_dir", &text);
	return text && *skip_space(text) ? text : PATH_DIR;
}

/* The settings are numbered as in the table, and path_dir comes last. */
static struct rs_variable variable_of(size_t index)
{
	struct rs_variable variable;

	snprintf(variable.name, sizeof(variable.name), PREFIX "%s",
		 index < RS_ARRAY_SIZE(table) ? table[index].name : "path_dir");
	for (char *at = variable.name; *at; at++)
		*at = (char)toupper(*at);
	return variable;
}

int rs_options_load(struct rs_options *options)
{
	int err = 0;

	options->path_dir = read_path_dir();
	for (size_t i = 0; i < RS_ARRAY_SIZE(table); i++) {
		const struct option *option = &table[i];
		uint64_t value;
		char *text;

		if (!read_option(option, &text, &value)) {
			rs_alert(
				"%s=\"%s\" is not %s from %u to %u: correct it, or unset it to get %u\n",
				variable_of(i).name, text,
				unit_names[option->unit], option->min,
				option->max, option->preset);
			err = -EINVAL;
		}
		*(unsigned int *)((char *)options + option->offset) =
			(unsigned int)value;
	}
	return err;
}

bool rs_options_describe(size_t index, struct rs_setting *setting)
{
	char *text;

	if (index > RS_ARRAY_SIZE(table))
		return false;
	*setting = (struct rs_setting){ .variable = variable_of(index) };
	if (index == RS_ARRAY_SIZE(table)) {
		setting->text = read_path_dir();
		setting->is_default = !strcmp(setting->text, PATH_DIR);
	} else {
		setting->is_bad = !read_option(&table[index], &text,
					       &setting->number);
		setting->is_default = setting->number == table[index].preset;
	}
	return true;
}

/* The edits, of one character each, from @len of @typed to @known. */
static size_t distance(const char *typed, size_t len,
		       const struct rs_variable *known)
{
	size_t row[sizeof(known->name)], end = strlen(known->name);

	for (size_t j = 0; j <= end; j++)
		row[j] = j;
	for (size_t i = 0; i < len; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= end; j++) {
			size_t replace = diagonal +
					 (toupper((unsigned char)typed[i]) !=
					  known->name[j - 1]);

			diagonal = row[j];
			row[j] = rs_min(replace,
					rs_min(row[j], row[j - 1]) + 1);
		}
	}
	return row[end];
}

bool rs_options_check_name(const char *entry)
{
	size_t len = strcspn(entry, "="), least = SIZE_MAX, nearest = 0;

	if (strncasecmp(entry, PREFIX, strlen(PREFIX)) != 0)
		return true;
	for (size_t i = 0; i <= RS_ARRAY_SIZE(table); i++) {
		struct rs_variable known = variable_of(i);
		size_t edits = distance(entry, len, &known);

		if (!edits && !strncmp(entry, known.name, len))
			return true;
		if (edits < least) {
			least = edits;
			nearest = i;
		}
	}
	rs_alert("%.*s is not a setting, and is ignored: the nearest is %s\n",
		 (int)len, entry, variable_of(nearest).name);
	return false;
}

void rs_options_check_names(void)
{
	for (char **entry = environ; entry && *entry; entry++)
		rs_options_check_name(*entry);
}
