/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An XDR stream in memory that remembers an overrun, so that a message is
 * checked once, at its end. After one, what is read is zero.
 */
#ifndef LIB_NFS_CODER_H
#define LIB_NFS_CODER_H

#include <rpc/rpc.h>
#include <string.h>

#include "lib/base.h"

struct coder {
	XDR xdr;
	bool is_bad;
};

static inline void coder_open(struct coder *coder, void *bytes, size_t len,
			      enum xdr_op direction)
{
	xdrmem_create(&coder->xdr, bytes, (u_int)len, direction);
	coder->is_bad = false;
}

static inline size_t coder_used(struct coder *coder)
{
	return xdr_getpos(&coder->xdr);
}

static inline bool expect(struct coder *coder, bool holds)
{
	coder->is_bad |= !holds;
	return !coder->is_bad;
}

static inline void put32(struct coder *coder, uint32_t value)
{
	expect(coder, xdr_uint32_t(&coder->xdr, &value));
}

static inline void put64(struct coder *coder, uint64_t value)
{
	expect(coder, xdr_uint64_t(&coder->xdr, &value));
}

/* With no length before them. */
static inline void put_fixed(struct coder *coder, const void *bytes, size_t len)
{
	expect(coder, xdr_opaque(&coder->xdr, (char *)bytes, (u_int)len));
}

static inline void put_bytes(struct coder *coder, const void *bytes, size_t len)
{
	put32(coder, (uint32_t)len);
	put_fixed(coder, bytes, len);
}

static inline void put_text(struct coder *coder, const char *text)
{
	put_bytes(coder, text, strlen(text));
}

static inline uint32_t get32(struct coder *coder)
{
	uint32_t value = 0;

	return expect(coder, xdr_uint32_t(&coder->xdr, &value)) ? value : 0;
}

static inline uint64_t get64(struct coder *coder)
{
	uint64_t value = 0;

	return expect(coder, xdr_uint64_t(&coder->xdr, &value)) ? value : 0;
}

static inline bool get_bool(struct coder *coder)
{
	uint32_t value = get32(coder);

	return expect(coder, value <= 1) && value;
}

static inline void skip_words(struct coder *coder, size_t count)
{
	while (count-- && !coder->is_bad)
		get32(coder);
}

static inline void skip_bytes(struct coder *coder)
{
	skip_words(coder, howmany((size_t)get32(coder), 4));
}

static inline void get_fixed(struct coder *coder, void *bytes, size_t len)
{
	expect(coder, xdr_opaque(&coder->xdr, bytes, (u_int)len));
}

/* Gives the length. */
static inline size_t get_bytes(struct coder *coder, void *bytes, size_t room)
{
	uint32_t len = get32(coder);

	if (expect(coder, len <= room))
		get_fixed(coder, bytes, len);
	return coder->is_bad ? 0 : len;
}

static inline void get_text(struct coder *coder, char *text, size_t room)
{
	size_t len = get_bytes(coder, text, room - 1);

	text[len] = '\0';
	expect(coder, strlen(text) == len);
}

#endif
