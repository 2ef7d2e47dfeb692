/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/url.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/tool.h"

#define SCHEME "nfs://"
#define NFS_RDMA_PORT 20049
#define ESCAPE_HINT "a ? in a file's name is written %3F"

enum number {
	UID,
	GID,
	NFSPORT,
	MOUNTPORT,
	TIMEO,
	RSIZE,
	WSIZE
};

static const struct {
	const char *name;
	uint32_t least, most;
} numbers[] = {
	[UID] = { "uid", 0, UINT32_MAX - 1 },
	[GID] = { "gid", 0, UINT32_MAX - 1 },
	[NFSPORT] = { "nfsport", 1, UINT16_MAX },
	[MOUNTPORT] = { "mountport", 1, UINT16_MAX },
	[TIMEO] = { "timeo", 10, 864000 },
	[RSIZE] = { "rsize", 1, INT32_MAX },
	[WSIZE] = { "wsize", 1, INT32_MAX },
};

/* These ask for what is done anyway. No directory is read twice. */
static const char *const givens[] = {
	"version=3",  "sec=sys",    "xprtsec=none",	      "debug=0",
	"dircache=0", "dircache=1", "auto-traverse-mounts=1",
};

bool is_url(const char *text)
{
	return !strncasecmp(text, SCHEME, strlen(SCHEME));
}

/* Takes the host and the port, and moves *@text past them. */
static const char *take_server(struct url *url, const char **text)
{
	const bool has_brackets = **text == '[';
	const char *at = *text + has_brackets;
	size_t len = strcspn(at, has_brackets ? "]/?" : ":/?");
	unsigned long port = NFS_RDMA_PORT;
	char *zone;

	if (memchr(*text, '@', strcspn(*text, "/?")))
		return "a user's name is for Kerberos, which is not supported; ?uid=N&gid=N gives an identity";
	if (!len || len >= sizeof(url->host) ||
	    (has_brackets && at[len] != ']'))
		return "it needs a host, and an IPv6 address goes in brackets";
	snprintf(url->host, sizeof(url->host), "%.*s", (int)len, at);
	at += len + has_brackets;
	/* The % before an IPv6 zone may be escaped. */
	zone = strstr(url->host, "%25");
	if (zone && zone[3])
		memmove(zone + 1, zone + 3, strlen(zone + 3) + 1);

	/* "host:/path" is how mount(8) spells it. */
	if (*at == ':') {
		len = strspn(++at, "0123456789");
		port = len ? strtoul(at, NULL, 10) : port;
		at += len;
	}
	if (!port || port > UINT16_MAX || (*at && *at != '/' && *at != '?'))
		return "the port is a number from 1 to 65535, and an IPv6 address goes in brackets";
	snprintf(url->port, sizeof(url->port), "%lu", port);
	*text = at;
	return NULL;
}

static const char *take_path(struct url *url, const char *text)
{
	size_t used = 0;

	for (; *text && *text != '?'; text++) {
		char byte = *text;

		if (byte == '%' && isxdigit((uint8_t)text[1]) &&
		    isxdigit((uint8_t)text[2])) {
			byte = (char)strtoul((char[]){ text[1], text[2], '\0' },
					     NULL, 16);
			text += 2;
		}
		if (!byte)
			return "no file has %00 in its name";
		if (used == sizeof(url->path) - 1)
			return "the path is too long";
		url->path[used++] = byte;
	}
	if (!used)
		*url->path = '/';
	return NULL;
}

static void set_number(struct url *url, enum number which, uint32_t value)
{
	struct nfs_params *params = &url->params;

	switch (which) {
	case UID:
		params->uid = value;
		break;
	case GID:
		params->gid = value;
		break;
	case NFSPORT:
		snprintf(url->port, sizeof(url->port), "%hu", (uint16_t)value);
		break;
	case MOUNTPORT:
		params->mount_port = (uint16_t)value;
		break;
	case TIMEO:
		params->timeout = value / 10.0;
		break;
	case RSIZE:
		params->max_read = value;
		break;
	case WSIZE:
		params->max_write = value;
	}
}

static const char *take_number(struct url *url, enum number which,
			       const char *text)
{
	const char *digits = text + (*text == '=');
	char *end;
	uintmax_t value = strtoumax(digits, &end, 10);

	if (!isdigit((uint8_t)*digits) || (*end && *end != '&') ||
	    value < numbers[which].least || value > numbers[which].most) {
		snprintf(url->fault, sizeof(url->fault),
			 "%s takes a number from %" PRIu32 " to %" PRIu32,
			 numbers[which].name, numbers[which].least,
			 numbers[which].most);
		return url->fault;
	}
	set_number(url, which, (uint32_t)value);
	return NULL;
}

static bool is_word(const char *text, size_t len, const char *word)
{
	return len == strlen(word) && !strncmp(text, word, len);
}

static const char *take_argument(struct url *url, const char *text, size_t len)
{
	const size_t name_len = strcspn(text, "=&");

	if (is_word(text, len, "readonly")) {
		url->is_read_only = true;
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_SIZE(givens); i++)
		if (is_word(text, len, givens[i]))
			return NULL;
	for (enum number which = 0; which < ARRAY_SIZE(numbers); which++)
		if (is_word(text, name_len, numbers[which].name))
			return take_number(url, which, text + name_len);
	snprintf(url->fault, sizeof(url->fault),
		 "the argument '%.*s' is not supported; %s", (int)MIN(len, 100),
		 text,
		 is_word(text, name_len, "version") ? "only version 3 is" :
						      ESCAPE_HINT);
	return url->fault;
}

const char *url_parse(struct url *url, const char *text)
{
	const char *fault;

	*url = (struct url){ .params = { .uid = geteuid(),
					 .gid = getegid(),
					 .max_read = SIZE_MAX,
					 .max_write = SIZE_MAX } };
	if (!is_url(text))
		return "it does not start with " SCHEME;
	text += strlen(SCHEME);
	fault = take_server(url, &text);
	if (!fault)
		fault = take_path(url, text);
	text = strchrnul(text, '?');
	/* Dropping it, as libnfs does, could name another file. */
	if (!fault && *text && !text[1])
		return "no argument follows the ?; " ESCAPE_HINT;
	while (!fault && *text && *++text) {
		size_t len = strcspn(text, "&");

		fault = take_argument(url, text, len);
		text += len;
	}
	return fault;
}
