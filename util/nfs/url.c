/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nfs/url.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "nfs://"
#define NFS_RDMA_PORT 20049

bool is_url(const char *text)
{
	return !strncasecmp(text, SCHEME, strlen(SCHEME));
}

const char *url_parse(struct url *url, const char *text)
{
	unsigned long port = NFS_RDMA_PORT;
	bool has_brackets;
	size_t len;

	if (!is_url(text))
		return "it does not start with " SCHEME;
	text += strlen(SCHEME);
	has_brackets = *text == '[';
	text += has_brackets;
	len = strcspn(text, has_brackets ? "]/" : ":/");
	if (!len || len >= sizeof(url->host) ||
	    (has_brackets && text[len] != ']'))
		return "it needs a host, and an IPv6 address goes in brackets";
	snprintf(url->host, sizeof(url->host), "%.*s", (int)len, text);
	text += len + has_brackets;

	/* "host:/path" is how mount(8) spells it. */
	if (*text == ':') {
		len = strspn(++text, "0123456789");
		port = len ? strtoul(text, NULL, 10) : port;
		text += len;
	}
	if (!port || port > UINT16_MAX || (*text && *text != '/'))
		return "the port is a number from 1 to 65535, and an IPv6 address goes in brackets";
	snprintf(url->port, sizeof(url->port), "%lu", port);
	url->path = *text ? text : "/";
	return NULL;
}
