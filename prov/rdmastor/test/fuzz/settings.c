/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Fuzzes the parsers of text: settings, addresses, the tools' numbers and URLs,
 * and what is read from /proc and /sys. The first byte picks the parser. Most
 * results are compared with those of a second, plainer reading.
 */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <netdb.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/addr.h"
#include "base/options.h"
#include "common/options.h"
#include "fuzz/fuzz.h"
#include "hw/locality.h"
#include "lib/nfs/nfs.h"
#include "lib/nvme/nvme.h"
#include "mr/maps.h"

#define DIGITS "0123456789"
#define SPACES " \t\n\v\f\r"
/* Stands for any number that 64 bits cannot hold. */
#define TOO_LARGE ((wide)UINT64_MAX + 1)

typedef unsigned __int128 wide;

/* Moves *@text past the digits. */
static wide take_digits(const char **text, unsigned int base)
{
	static const char digits[] = DIGITS "abcdef";
	const char *digit;
	wide value = 0;

	while ((digit = memchr(digits, tolower((uint8_t) * *text), base))) {
		value = MIN(value * base + (wide)(digit - digits), TOO_LARGE);
		++*text;
	}
	return value;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}

struct word {
	const char *text;
	uint64_t value;
};

/* TOO_LARGE if the list, which ends with a NULL, lacks the word. */
static wide value_of(const struct word *words, const char *text, size_t len)
{
	for (; words->text; words++)
		if (strlen(words->text) == len &&
		    !strncasecmp(words->text, text, len))
			return words->value;
	return TOO_LARGE;
}

static wide scale(wide number, wide unit)
{
	return number == TOO_LARGE || unit == TOO_LARGE ? TOO_LARGE :
							  number * unit;
}

/* Settings */

static const struct word counts[] = {
	{ "", 1 }, { "k", KIB }, { "m", MIB }, { 0 }
};
static const struct word times[] = { { "", 1 },	       { "ms", 1 },
				     { "s", 1000 },    { "min", 60000 },
				     { "h", 3600000 }, { 0 } };
static const struct word sizes[] = { { "", 1 },		  { "b", 1 },
				     { "k", KIB },	  { "kb", KIB },
				     { "kib", KIB },	  { "m", MIB },
				     { "mb", MIB },	  { "mib", MIB },
				     { "g", KIB *MIB },	  { "gb", KIB *MIB },
				     { "gib", KIB *MIB }, { 0 } };
static const struct word no_units[] = { { "", 1 }, { 0 } };
static const struct word switches[] = { { "yes", 1 },	{ "true", 1 },
					{ "on", 1 },	{ "no", 0 },
					{ "false", 0 }, { "off", 0 },
					{ 0 } };

#define AT(field) offsetof(struct rs_options, field)

/* One of each kind, as fi_rdmastor(7) gives them. */
static const struct setting {
	const char *name;
	size_t at;
	const struct word *units, *words;
	unsigned int preset, least, most;
} settings[] = {
	{ "FI_RDMASTOR_PEER_CREDITS", AT(peer_credits), counts, NULL, 8, 1,
	  256 },
	{ "FI_RDMASTOR_EAGER_LIMIT", AT(eager_limit), sizes, NULL, 48 * KIB,
	  4 * KIB, MIB },
	{ "FI_RDMASTOR_UNEXPECTED_BUDGET", AT(unexpected_budget), sizes, NULL,
	  16 * MIB, 0, UINT32_MAX },
	{ "FI_RDMASTOR_LINGER", AT(linger), times, NULL, 30000, 0, 3600000 },
	{ "FI_RDMASTOR_SRQ", AT(srq), no_units, switches, 1, 0, 1 },
};

/* Multiplies the @len digits after a point by @unit, as one would on paper. */
static wide part_of(wide unit, const char *digits, size_t len)
{
	bool has_rest = false;
	wide carry = 0;

	while (len--) {
		carry += unit * (wide)(digits[len] - '0');
		has_rest |= carry % 10 != 0;
		carry /= 10;
	}
	return carry + has_rest;
}

static wide meaning_of(const struct setting *setting, const char *text)
{
	const char *digits, *fraction;
	size_t count, places, len;
	bool is_hex, has_point;
	wide number, unit;

	text += strspn(text, SPACES);
	if (!*text)
		return setting->preset;
	is_hex = !strncasecmp(text, "0x", 2);
	digits = text += 2 * is_hex;
	number = take_digits(&text, is_hex ? 16 : 10);
	count = (size_t)(text - digits);
	has_point = *text == '.';
	fraction = text += has_point;
	places = strspn(text, DIGITS);
	text += places;
	text += strspn(text, SPACES);
	for (len = strlen(text); len && strchr(SPACES, text[len - 1]);)
		len--;
	if (!count && !places)
		return setting->words && !is_hex && !has_point ?
			       value_of(setting->words, text, len) :
			       TOO_LARGE;
	unit = value_of(setting->units, text, len);
	if (unit == TOO_LARGE || (len ? is_hex : has_point))
		return TOO_LARGE;
	return scale(number, unit) + part_of(unit, fraction, places);
}

static void try_setting(const struct setting *setting, const char *text)
{
	const wide meant = meaning_of(setting, text);
	struct rs_options options;
	char *variable;
	int err;

	/* setenv() would keep every value for good. */
	REQUIRE(asprintf(&variable, "%s=%s", setting->name, text) > 0);
	putenv(variable);
	err = rs_options_load(&options);
	REQUIRE(!err == (meant >= setting->least && meant <= setting->most),
		"%s", variable);
	REQUIRE(err || *(unsigned int *)((char *)&options + setting->at) ==
				meant,
		"%s", variable);
	unsetenv(setting->name);
	free(variable);
}

static void fuzz_settings(char *text)
{
	static bool is_defined;

	if (!is_defined)
		rs_options_define();
	is_defined = true;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		try_setting(&settings[i], text);
}

/* The tools' numbers and URLs */

static jmp_buf refusal;

_Noreturn void __wrap_errx(int status, const char *format, ...);

_Noreturn void __wrap_errx(int status, const char *format, ...)
{
	REQUIRE(status == EXIT_USAGE);
	longjmp(refusal, 1);
}

static wide parsed(__typeof__(parse_size) parse, const char *text)
{
	if (setjmp(refusal))
		return TOO_LARGE;
	return parse("option", text, 0, UINT64_MAX);
}

static void fuzz_numbers(char *text)
{
	static const struct word prefixes[] = { { "k", KIB },
						{ "m", MIB },
						{ "g", KIB * MIB },
						{ "t", MIB * MIB },
						{ 0 } };
	const bool is_hex = !strncasecmp(text, "0x", 2);
	const char *start = text + 2 * is_hex, *rest = start;
	wide number = take_digits(&rest, is_hex ? 16 : 10), unit = TOO_LARGE;

	if (rest == start)
		number = TOO_LARGE;
	if (!*rest || !strcasecmp(rest, "b"))
		unit = 1;
	else if (!rest[1] || !strcasecmp(rest + 1, "b") ||
		 !strcasecmp(rest + 1, "ib"))
		unit = value_of(prefixes, rest, 1);
	REQUIRE(parsed(parse_number, text) == (*rest ? TOO_LARGE : number));
	REQUIRE(parsed(parse_size, text) ==
		MIN(scale(number, unit), TOO_LARGE));
}

/* The parts of a URL that is taken make up the whole of it. */
static void fuzz_url(char *text)
{
	const char *rest = text + strlen("nfs://"), *digits;
	bool has_brackets;
	struct nfs_url url;
	const struct address *server = &url.params.address;
	wide port = 20049;

	if (rdmastor_nfs_parse_url(&url, text))
		return;
	REQUIRE(!strncasecmp(text, "nfs://", strlen("nfs://")));
	REQUIRE(*server->host && *url.path == '/');
	/* Escapes and arguments are not kept as they were written. */
	if (strstr(text, "%25") || strchr(text, '?') ||
	    strchr(strchrnul(rest, '/'), '%'))
		return;
	has_brackets = *rest == '[';
	rest += has_brackets;
	REQUIRE(*server->host &&
		!strncmp(rest, server->host, strlen(server->host)));
	rest += strlen(server->host);
	REQUIRE(!has_brackets || *rest++ == ']');
	if (*rest == ':' && isdigit((uint8_t) * ++rest))
		port = take_digits(&rest, 10);
	digits = server->port;
	REQUIRE(port && port <= UINT16_MAX && take_digits(&digits, 10) == port);
	REQUIRE(*url.path == '/' && !strcmp(url.path, *rest ? rest : "/"));
}

static void fuzz_namespace_url(char *text)
{
	struct nvme_params params;

	if (nvme_parse_url(&params, text)) {
		REQUIRE(*rdmastor_error());
		return;
	}
	REQUIRE(params.path_count && params.path_count <= NVME_MAX_PATHS);
	for (size_t i = 0; i < params.path_count; i++) {
		REQUIRE(*params.paths[i].host && *params.paths[i].port);
		REQUIRE(!*params.paths[i].source == !*params.paths->source);
	}
	REQUIRE(*params.nqn && strlen(params.nqn) <= NVMF_NQN_SIZE);
	REQUIRE(strchr(text, '%') || strstr(text, params.nqn));
	REQUIRE(params.nsid && params.nsid != NVME_NSID_ALL);
	REQUIRE(params.depth - 1 < MAX_DEPTH &&
		params.queues - 1 < NVME_MAX_QUEUES);
}

/* Addresses */

static char name_asked[NI_MAXHOST];

__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;

/* No name ever goes to a resolver: each stands for the loopback address. */
int __wrap_getaddrinfo(const char *node, const char *service,
		       const struct addrinfo *hints, struct addrinfo **found)
{
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST | AI_NUMERICSERV;
	if (!(hints->ai_flags & AI_NUMERICHOST)) {
		snprintf(name_asked, sizeof(name_asked), "%s", node);
		node = "127.0.0.1";
	}
	return __real_getaddrinfo(node, service, &numeric, found);
}

static wide host_number(const union rs_addr *addr)
{
	wide number = 0;

	if (addr->sa.sa_family == AF_INET)
		return ntohl(addr->in.sin_addr.s_addr);
	for (size_t i = 0; i < sizeof(addr->in6.sin6_addr); i++)
		number = number << 8 | addr->in6.sin6_addr.s6_addr[i];
	return number;
}

static void check_name(const char *node, size_t hosts)
{
	const char *first, *nth;
	size_t stem = strlen(node);
	wide number;

	while (stem && isdigit((uint8_t)node[stem - 1]))
		stem--;
	REQUIRE(!strncmp(node, name_asked, stem));
	first = node + stem;
	nth = name_asked + stem;
	number = take_digits(&first, 10) + hosts;
	REQUIRE(number < TOO_LARGE && take_digits(&nth, 10) == number && !*nth,
		"%zu after %s is not %s", hosts, node, name_asked);
}

/* "NODE SERVICE HOSTS PORTS", as fi_av_insertsym() has them. */
static void fuzz_address(char *text)
{
	const char *node = strsep(&text, " "), *service = strsep(&text, " ");
	const size_t hosts = text ? (uint32_t)strtoul(text, &text, 10) : 0;
	const size_t ports = text ? (uint32_t)strtoul(text, NULL, 10) : 0;
	union rs_addr nth;
	struct rs_addrs all;

	if (rs_addr_resolve_nth(&all, node, hosts, service, ports, AF_UNSPEC))
		return;
	nth = all.at[0];
	if (service && is_number(service))
		REQUIRE(take_digits(&(const char *){ service }, 10) + ports ==
				rs_addr_port(&nth),
			"%zu after %s is not %u", ports, service,
			rs_addr_port(&nth));
	if (!rs_addr_resolve_all(&all, node, service, AF_UNSPEC, true))
		REQUIRE(host_number(&nth) >= host_number(&all.at[0]) &&
			host_number(&nth) - host_number(&all.at[0]) == hosts);
	else if (hosts && !strstr(node, "://"))
		check_name(node, hosts);
	REQUIRE(!rs_addr_resolve_all(&all, rs_addr_format_host(&nth).text, NULL,
				     AF_UNSPEC, true));
	REQUIRE(rs_addr_same_host(&nth, &all.at[0]));
}

/* The kernel's text */

/* If set, what every file holds, and where every link leads. */
static const char *file_text, *link_text;
static int last_file;

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...);
__typeof__(realpath) __real_realpath, __wrap_realpath;

int __wrap_open(const char *path, int flags, ...)
{
	if (!file_text) {
		va_list args;
		mode_t mode;

		va_start(args, flags);
		mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
		va_end(args);
		return __real_open(path, flags, mode);
	}
	if (!strcmp(basename(path), "parent"))
		return -1;
	last_file = memfd_create("text", MFD_CLOEXEC);
	REQUIRE(pwrite(last_file, file_text, strlen(file_text), 0) >= 0);
	return last_file;
}

char *__wrap_realpath(const char *path, char *target)
{
	if (!link_text)
		return __real_realpath(path, target);
	snprintf(target, PATH_MAX, "%s", link_text);
	return target;
}

static void forget_files(void)
{
	REQUIRE(!last_file || fcntl(last_file, F_GETFD) < 0, "it is left open");
	file_text = link_text = NULL;
	last_file = 0;
}

/* Whether the kernel could have written the line. */
static bool read_mapping(const char *line, struct rs_maps_span *mapping)
{
	unsigned long start, end, offset, major, minor, inode;
	char rights[5] = "", head[128], *rest;

	start = strtoul(line, &rest, 16);
	end = strtoul(rest + !!*rest, &rest, 16);
	if (strnlen(rest, 6) < 6 || strspn(rest + 1, "rwxps-") != 4)
		return false;
	memcpy(rights, rest + 1, 4);
	offset = strtoul(rest + 5, &rest, 16);
	major = strtoul(rest, &rest, 16) & 0xfff;
	minor = strtoul(rest + !!*rest, &rest, 16) & 0xfffff;
	inode = strtoul(rest, NULL, 10);
	snprintf(head, sizeof(head), "%08lx-%08lx %s %08lx %02lx:%02lx %lu ",
		 start, end, rights, offset, major, minor, inode);
	*mapping = (struct rs_maps_span){ { start, end }, 0 };
	if (rights[1] == 'w')
		mapping->traits |= RS_MAPS_WRITABLE;
	if (rights[3] == 's')
		mapping->traits |= RS_MAPS_SHARED;
	else if (!major && !minor && !inode)
		mapping->traits |= RS_MAPS_ANONYMOUS;
	return !strncmp(line, head, strlen(head)) && start < end;
}

/* A span has a trait only if each mapping in it does, and it has no hole. */
static void check_span(const char *line, uintptr_t reached,
		       struct rs_maps_span span)
{
	uintptr_t last = 0;
	struct rs_maps_span mapping;
	unsigned int traits = ~0U;

	for (; reached < span.range.end; line = strchr(line, '\n') + 1) {
		if (!read_mapping(line, &mapping) || mapping.range.start < last)
			return;
		last = mapping.range.end;
		if (last <= reached)
			continue;
		REQUIRE(mapping.range.start <= reached);
		reached = last;
		traits &= mapping.traits;
	}
	REQUIRE(traits == span.traits);
}

/* The first line has the range to ask about, and the rest is the file. */
static void fuzz_maps(char *text)
{
	struct rs_maps_span span;
	struct rs_range range;
	int err;

	range.start = strtoul(text, &text, 16);
	range.end = strtoul(text, &text, 16);
	file_text = text += !!*text;
	err = rs_maps_query(range, &span);
	forget_files();
	if (err) {
		REQUIRE(err == -EFAULT || err == -EIO || err == -EINVAL);
		return;
	}
	REQUIRE(span.range.start <= range.start && range.end <= span.range.end);
	check_span(text, range.start, span);
}

/* A device's folder in sysfs, and then its NUMA node. */
static void fuzz_site(char *text)
{
	struct ibv_device device = { .name = "device", .ibdev_path = "/sys" };
	struct rs_locality locality;
	const char *node;

	link_text = strsep(&text, " ");
	file_text = node = text ? text : "";
	rs_locality_find(&locality, &device);
	REQUIRE(locality.bus.bus_type != FI_BUS_PCI || strchr(link_text, ':'));
	forget_files();
	REQUIRE(memchr(locality.driver, '\0', sizeof(locality.driver)));
	if (locality.node != RS_NO_NODE && strspn(node, DIGITS) < 10)
		REQUIRE((wide)locality.node == take_digits(&node, 10));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const parsers[UINT8_MAX + 1])(char *text) = {
		['s'] = fuzz_settings, ['n'] = fuzz_numbers,
		['u'] = fuzz_url,      ['U'] = fuzz_namespace_url,
		['a'] = fuzz_address,  ['m'] = fuzz_maps,
		['d'] = fuzz_site,
	};
	char *text;

	if (!size || !parsers[*data])
		return 0;
	text = fuzz_text(data + 1, size - 1);
	parsers[*data](text);
	free(text);
	return 0;
}
