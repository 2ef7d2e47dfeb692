/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "base/options.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/job.h"
#include "base/log.h"

#define PREFIX "FI_RDMASTOR_"
#define ANY "any"
#define PEERS_LIMIT (1U << 20)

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
	{ FIELD(peer_credits), COUNT, 8, 1, RS_MAX_PEER_CREDITS,
	  "Transfers under way to one peer at once; unless set, 32 or more on a raw endpoint" },
	{ FIELD(conn_sends), COUNT, 8, 1, 256,
	  "Sends under way on one connection at once; messages beyond them are packed" },
	{ FIELD(rx_window), COUNT, 64, RS_MIN_RX_CREDITS, RS_MAX_RX_CREDITS,
	  "The most receive buffers granted to one peer" },
	{ FIELD(rx_reserve), COUNT, 64, 0, 65536,
	  "Receive buffers that busy peers share, beyond the three that each has" },
	{ FIELD(srq), SWITCH, 1, 0, 1,
	  "Share one receive queue among connections, where the device can" },
	{ FIELD(shm), SWITCH, 1, 0, 1,
	  "Reach the peers on this node through shared memory" },
	{ FIELD(max_peers), COUNT, RS_DEFAULT_MAX_PEERS, 2, PEERS_LIMIT,
	  "The most connections of one endpoint; unless set, it rises to suit a larger job" },
	{ FIELD(eager_limit), BYTES, 48 * 1024, RS_INJECT_SIZE,
	  RS_MAX_EAGER_LIMIT,
	  "The largest message that is copied; the receiver reads larger ones" },
	{ FIELD(header_keys), COUNT, 64, 0, 65536,
	  "Large sends and receives that may have a key before they are matched" },
	{ FIELD(offer_limit), BYTES, 2U << 20, 0, 64U << 20,
	  "The largest waiting receive whose buffer is offered to its sender; 0 offers none" },
	{ FIELD(unexpected_budget), BYTES, 16U << 20, 0, UINT32_MAX,
	  "Memory for unexpected messages, past which senders keep their payloads" },
	{ FIELD(unexpected_limit), BYTES, RS_LIMIT_AUTO, 0, UINT32_MAX,
	  "Memory for unexpected messages, past which their senders have to wait; the default is all that is free" },
	{ FIELD(mr_cache_size), COUNT, 16384, 0, 1U << 24,
	  "Pinned ranges that a domain keeps; 0 turns the cache and its monitor off" },
	{ FIELD(windows), COUNT, 160, 1, RS_MAX_WINDOWS,
	  "Memory windows of each type that a domain may use; unless set, it rises for grants and mappings" },
	{ FIELD(window_type), COUNT, RS_WINDOWS_BOTH, 0, RS_WINDOWS_BOTH,
	  "1 binds windows on a side queue; 2 on the connection, for the peer to invalidate; 3 uses each where it is best; 0 uses none" },
	{ FIELD(relaxed_ordering), SWITCH, 1, 0, 1,
	  "Let the device reorder its PCIe accesses, except under the application's keys" },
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
	{ FIELD(linger), MSEC, 30000, 0, 3600000,
	  "How long closing an endpoint waits for a peer that takes none of its queued messages" },
	{ FIELD(auto_progress), SWITCH, 0, 0, 1,
	  "Offer FI_PROGRESS_AUTO for data, whatever the hints ask for" },
	{ FIELD(stats), SWITCH, 0, 0, 1,
	  "Print an endpoint's counters to standard error when it closes" },
#undef FIELD
};

enum text_option {
	PATH_DIR,
	IFACE,
	DEVICE,
	RAILS
};

static const struct {
	const char *name, *preset, *help;
} texts[] = {
	[PATH_DIR] = { "path_dir", "/dev/shm",
		       "The folder, local to the node and emptied at boot, in which processes share path records" },
	[IFACE] = { "iface", ANY,
		    "The network interfaces to use: names or their prefixes, separated by commas" },
	[DEVICE] = { "device", ANY,
		     "The RDMA devices to use: names or their prefixes, separated by commas" },
	[RAILS] = { "rails", "auto",
		    "The ports of an endpoint, its own first, as in mlx5_0,mlx5_1:1; auto takes equally near and fast ones, and none only its own" },
};

/* The settings are numbered through both tables. */
#define NUMBERS RS_ARRAY_SIZE(table)
#define SETTINGS (NUMBERS + RS_ARRAY_SIZE(texts))

/* Suffixes of numbers, and the words that a switch accepts. */
static const struct word {
	enum unit unit;
	const char *text;
	unsigned int value;
} words[] = {
	{ COUNT, "K", 1U << 10 },   { COUNT, "M", 1U << 20 },
	{ BYTES, "B", 1 },	    { BYTES, "K", 1U << 10 },
	{ BYTES, "KB", 1U << 10 },  { BYTES, "KIB", 1U << 10 },
	{ BYTES, "M", 1U << 20 },   { BYTES, "MB", 1U << 20 },
	{ BYTES, "MIB", 1U << 20 }, { BYTES, "G", 1U << 30 },
	{ BYTES, "GB", 1U << 30 },  { BYTES, "GIB", 1U << 30 },
	{ MSEC, "MS", 1 },	    { MSEC, "S", 1000 },
	{ MSEC, "MIN", 60000 },	    { MSEC, "H", 3600000 },
	{ SWITCH, "YES", 1 },	    { SWITCH, "NO", 0 },
	{ SWITCH, "TRUE", 1 },	    { SWITCH, "FALSE", 0 },
	{ SWITCH, "ON", 1 },	    { SWITCH, "OFF", 0 },
};

static const struct {
	const char *name, *forms;
} units[] = {
	[COUNT] = { "a whole number", "100, 0x64 or 16k, where k is 1024" },
	[BYTES] = { "a size in bytes",
		    "4096, 64k, 64KB, 1.5MiB or 1GB, all in powers of 1024" },
	[MSEC] = { "a time in milliseconds", "250, 250ms, 1.5s, 2min or 1h" },
	[SWITCH] = { "a switch", "1, yes, true or on, or their opposites" },
};

/* In a Turkish locale, toupper() would not turn an i into an I. */
static char ascii_upper(char c)
{
	return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

/* If @text starts with @capitals, in any case, returns the rest; else NULL. */
static const char *skip_prefix(const char *text, const char *capitals)
{
	for (; *capitals; text++, capitals++)
		if (ascii_upper(*text) != *capitals)
			return NULL;
	return text;
}

static struct rs_variable variable_of(size_t index)
{
	struct rs_variable variable;

	snprintf(variable.name, sizeof(variable.name), PREFIX "%s",
		 index < NUMBERS ? table[index].name :
				   texts[index - NUMBERS].name);
	for (char *at = variable.name; *at; at++)
		*at = ascii_upper(*at);
	return variable;
}

/* In capitals already, since libfabric would use the locale's toupper(). */
#define PARAM(index) (variable_of(index).name + strlen(PREFIX))

void rs_options_define(void)
{
	/* As strings: libfabric would read "8x" as 8 and "many" as 0. */
	for (size_t i = 0; i < NUMBERS; i++)
		fi_param_define(&rs_provider, PARAM(i), FI_PARAM_STRING,
				"%s (%s from %u to %u; default %u)",
				table[i].help, units[table[i].unit].name,
				table[i].min, table[i].max, table[i].preset);
	for (size_t i = 0; i < RS_ARRAY_SIZE(texts); i++)
		fi_param_define(&rs_provider, PARAM(NUMBERS + i),
				FI_PARAM_STRING, "%s (default %s)",
				texts[i].help, texts[i].preset);
}

static const char *skip_space(const char *text)
{
	return text + strspn(text, RS_SPACES);
}

static const char *unless_blank(const char *text)
{
	return text && *skip_space(text) ? text : NULL;
}

/* NULL if the setting is unset or blank. */
static const char *text_of(size_t index)
{
	char *text = NULL;

	fi_param_get_str(&rs_provider, PARAM(index), &text);
	return unless_blank(text);
}

static const struct word *find_word(enum unit unit, const char *text)
{
	for (size_t i = 0; i < RS_ARRAY_SIZE(words); i++) {
		const char *rest = skip_prefix(text, words[i].text);

		if (words[i].unit == unit && rest && !*skip_space(rest))
			return &words[i];
	}
	return NULL;
}

/* Moves *@text past the digits. A value beyond 32 bits becomes 2^32. */
static uint64_t parse_digits(const char **text, size_t base)
{
	static const char digits[] = "0123456789ABCDEF";
	const char *digit;
	uint64_t value = 0;

	for (; (digit = memchr(digits, ascii_upper(**text), base)); ++*text)
		value = rs_min(value * base + (size_t)(digit - digits),
			       UINT64_C(1) << 32);
	return value;
}

/* @unit times the decimal fraction in [@first, @end), rounded up. */
static uint64_t fraction_of(uint64_t unit, const char *first, const char *end)
{
	uint64_t value = 0;

	while (end > first)
		value = (value + unit * (uint64_t)(*--end - '0') + 9) / 10;
	return value;
}

/* A fraction needs a unit, since 1.000 may also mean a thousand. */
static bool parse(enum unit unit, const char *text, uint64_t *value)
{
	const char *start = skip_space(text), *hex = skip_prefix(start, "0X");
	const char *end = hex ? hex : start, *point, *fraction;
	const struct word *word = find_word(unit, start);

	if (word && unit == SWITCH) {
		*value = word->value;
		return true;
	}
	*value = parse_digits(&end, hex ? 16 : 10);
	if (!*skip_space(end))
		return end != (hex ? hex : start);
	if (hex || unit == SWITCH)
		return false;

	point = end;
	end += *point == '.';
	fraction = end;
	parse_digits(&end, 10);
	word = find_word(unit, skip_space(end));
	if (!word || (point == start && end == fraction))
		return false;
	*value = *value * word->value + fraction_of(word->value, fraction, end);
	return true;
}

bool rs_options_parse_switch(const char *text, unsigned int *value)
{
	uint64_t parsed;

	if (!parse(SWITCH, text, &parsed) || parsed > 1)
		return false;
	*value = (unsigned int)parsed;
	return true;
}

static unsigned int *field_of(struct rs_options *options, size_t index)
{
	return (unsigned int *)((char *)options + table[index].offset);
}

/* Returns false if the setting is bad, and then leaves its field as it is. */
static bool read_number(struct rs_options *options, size_t index)
{
	const struct option *option = &table[index];
	unsigned int *field = field_of(options, index);
	const char *text = text_of(index);
	uint64_t value;

	if (!text)
		return true;
	if (!parse(option->unit, text, &value) || value < option->min ||
	    value > option->max)
		return false;
	*field = (unsigned int)value;
	options->has_max_peers |= field == &options->max_peers;
	options->has_peer_credits |= field == &options->peer_credits;
	options->has_interface_credits |= field == &options->interface_credits;
	options->has_windows |= field == &options->windows;
	return true;
}

static const char *read_path_dir(void)
{
	const char *text = text_of(NUMBERS + PATH_DIR);

	return text ? text : texts[PATH_DIR].preset;
}

/* Whether @text is the word @capitals, in any case. */
static bool is_word(const char *text, const char *capitals)
{
	const char *rest = skip_prefix(skip_space(text), capitals);

	return rest && !*skip_space(rest);
}

/* Parses the @len characters of DEVICE or DEVICE:PORT. */
static bool parse_rail(struct rs_rail_name *name, const char *word, size_t len)
{
	size_t device_len = strcspn(word, ":" RS_SEPARATORS);
	const char *end = word + device_len + 1;
	uint64_t port;

	if (!device_len || device_len >= sizeof(name->device))
		return false;
	memcpy(name->device, word, device_len);
	if (device_len == len)
		return true;
	port = parse_digits(&end, 10);
	name->port = (uint8_t)port;
	return end == word + len && port && port <= UINT8_MAX;
}

bool rs_rail_name_means(const struct rs_rail_name *name, const char *device,
			uint8_t port)
{
	return !strcasecmp(name->device, device) &&
	       (!name->port || !port || name->port == port);
}

static bool repeats_a_rail(const struct rs_rail_names *names,
			   const struct rs_rail_name *name)
{
	for (const struct rs_rail_name *at = names->at; at < name; at++)
		if (rs_rail_name_means(at, name->device, name->port))
			return true;
	return false;
}

struct complaint {
	char text[192];
};

/* Returns an empty complaint if the value is good. */
static struct complaint read_rails(struct rs_rail_names *names)
{
	const char *text = text_of(NUMBERS + RAILS);
	struct complaint complaint = { "" };

	text = text ? text : texts[RAILS].preset;
	*names = (struct rs_rail_names){ .text = text,
					 .is_auto = is_word(text, "AUTO") };
	if (names->is_auto || is_word(text, "NONE"))
		return complaint;
	while (!*complaint.text && *(text += strspn(text, RS_SEPARATORS))) {
		size_t len = strcspn(text, RS_SEPARATORS);
		struct rs_rail_name *name = &names->at[names->count++];

		if (names->count > RS_MAX_RAILS)
			snprintf(complaint.text, sizeof(complaint.text),
				 "it lists more than %d rails", RS_MAX_RAILS);
		else if (!parse_rail(name, text, len))
			snprintf(
				complaint.text, sizeof(complaint.text),
				"\"%.*s\" is not DEVICE or DEVICE:PORT, with a port from 1 to 255",
				(int)rs_min(len, 80), text);
		else if (repeats_a_rail(names, name))
			snprintf(
				complaint.text, sizeof(complaint.text),
				"it lists %s twice, and not with two different ports",
				name->device);
		text += len;
	}
	if (!names->count)
		return (struct complaint){ "it lists no device" };
	if (*complaint.text)
		names->count = 0;
	return complaint;
}

struct rs_rail_names rs_options_rails(void)
{
	struct rs_rail_names names;

	read_rails(&names);
	return names;
}

int rs_options_load_rails(struct rs_rail_names *names)
{
	const struct complaint complaint = read_rails(names);

	if (!*complaint.text)
		return 0;
	rs_alert(
		RS_RAILS_VARIABLE
		"=\"%s\": %s: write it like mlx5_0,mlx5_1 or mlx4_0:1,mlx4_0:2, or as auto or none\n",
		names->text, complaint.text);
	return -EINVAL;
}

/* The extra eighth is for the loopback connection and simultaneous connects. */
void rs_options_expect_peers(struct rs_options *options, size_t peers)
{
	peers = rs_min(peers, PEERS_LIMIT);
	if (!options->has_max_peers)
		options->max_peers = (unsigned int)rs_max(
			options->max_peers,
			rs_min(peers + peers / 8, PEERS_LIMIT));
}

unsigned int rs_options_raw_share(const struct rs_options *options)
{
	if (options->has_max_peers || options->has_peer_credits)
		return 1;
	return (unsigned int)rs_max(options->raw_credits / RS_RAW_PEER_CREDITS,
				    1);
}

/* The values that apply where no FI_RDMASTOR_* number is set. */
static void load_defaults(struct rs_options *options)
{
	size_t job_size;

	*options = (struct rs_options){ .path_dir = read_path_dir() };
	for (size_t i = 0; i < NUMBERS; i++)
		*field_of(options, i) = table[i].preset;
	rs_migrate_settings(options);
	for (size_t i = 0; i < NUMBERS; i++)
		*field_of(options, i) = (unsigned int)rs_clamp(
			*field_of(options, i), table[i].min, table[i].max);
	rs_job_size(&job_size);
	rs_options_expect_peers(options, rs_max(job_size, rs_migrate_peers()));
}

int rs_options_load(struct rs_options *options)
{
	struct rs_rail_names rails;
	int err = rs_options_load_rails(&rails);

	load_defaults(options);
	for (size_t i = 0; i < NUMBERS; i++) {
		const struct option *option = &table[i];

		if (read_number(options, i))
			continue;
		rs_alert(
			"%s=\"%s\" is not %s from %u to %u: write it like %s, or unset it to get %u\n",
			variable_of(i).name, text_of(i),
			units[option->unit].name, option->min, option->max,
			units[option->unit].forms, *field_of(options, i));
		err = -EINVAL;
	}
	return err;
}

static const char *unless_any(const char *list)
{
	return unless_blank(list) && !is_word(list, "ANY") ? list : NULL;
}

/* Either of ours overrides both of the old ones, which might contradict it. */
struct rs_selection rs_options_selection(void)
{
	struct rs_selection selection = {
		{ PREFIX "IFACE", text_of(NUMBERS + IFACE) },
		{ PREFIX "DEVICE", text_of(NUMBERS + DEVICE) },
	};

	if (!selection.iface.list && !selection.device.list)
		selection = rs_migrate_selection();
	selection.iface.list = unless_any(selection.iface.list);
	selection.device.list = unless_any(selection.device.list);
	return selection;
}

static const char *effective_text(size_t option)
{
	struct rs_selection selection = rs_options_selection();
	const char *list = option == IFACE ? selection.iface.list :
					     selection.device.list;

	if (option == PATH_DIR)
		return read_path_dir();
	if (option == RAILS)
		return rs_options_rails().text;
	return list ? list : ANY;
}

bool rs_options_get(size_t index, struct rs_setting *setting)
{
	struct rs_rail_names rails;
	struct rs_options options;

	if (index >= SETTINGS)
		return false;
	*setting = (struct rs_setting){ .variable = variable_of(index) };
	if (index >= NUMBERS) {
		setting->text = effective_text(index - NUMBERS);
		setting->is_default = !strcmp(setting->text,
					      texts[index - NUMBERS].preset);
		setting->is_bad = index == NUMBERS + RAILS &&
				  *read_rails(&rails).text;
	} else {
		load_defaults(&options);
		setting->is_bad = !read_number(&options, index);
		setting->number = *field_of(&options, index);
		setting->is_default = setting->number == table[index].preset;
	}
	return true;
}

/* The Levenshtein distance between @known and @len characters of @typed. */
static size_t edit_distance(const char *typed, size_t len,
			    const struct rs_variable *known)
{
	size_t row[sizeof(known->name)], end = strlen(known->name);

	for (size_t j = 0; j <= end; j++)
		row[j] = j;
	for (size_t i = 0; i < len; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= end; j++) {
			size_t replace = diagonal + (ascii_upper(typed[i]) !=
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

	if (!skip_prefix(entry, PREFIX))
		return true;
	for (size_t i = 0; i < SETTINGS; i++) {
		struct rs_variable known = variable_of(i);
		size_t edits = edit_distance(entry, len, &known);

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
