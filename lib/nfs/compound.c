/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "lib/nfs/compound.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LONGEST_OWNER 1024
#define SET_TO_CLIENT_TIME 1
#define NANOSECONDS 1000000000

enum {
	SHARE_READ = 1,
	SHARE_WRITE = 2,
	WANT_NO_DELEGATION = 0x400,
};

enum {
	DELEGATE_NONE = 0,
	DELEGATE_NONE_EXT = 3,
	WHY_CONTENTION = 1,
	WHY_RESOURCE = 2,
};

void get_op(struct coder *in, enum nfs4_op op)
{
	expect(in, get32(in) == op);
	expect(in, !get32(in));
}

void put_fh(struct coder *out, const struct nfs_handle *handle)
{
	put32(out, handle->len ? OP_PUTFH : OP_PUTROOTFH);
	if (handle->len)
		put_bytes(out, handle->bytes, handle->len);
}

void get_fh_result(struct coder *in, const struct nfs_handle *handle)
{
	get_op(in, handle->len ? OP_PUTFH : OP_PUTROOTFH);
}

void put_stateid(struct coder *out, const struct stateid *stateid)
{
	put32(out, 0);
	put_fixed(out, stateid->other, sizeof(stateid->other));
}

void put_mask(struct coder *out, uint64_t mask)
{
	put32(out, 2);
	put32(out, (uint32_t)mask);
	put32(out, (uint32_t)(mask >> 32));
}

void skip_mask(struct coder *in)
{
	skip_words(in, get32(in));
}

static uint64_t get_mask(struct coder *in)
{
	const uint32_t count = get32(in);
	uint64_t mask = 0;

	for (uint32_t i = 0; i < count && !in->is_bad; i++) {
		const uint64_t word = get32(in);

		if (i < 2)
			mask |= word << 32 * i;
		else
			expect(in, !word);
	}
	return mask;
}

/* With AUTH_SYS a server gives numbers, unless it is set up to map names. */
static uint32_t get_id(struct coder *in)
{
	char text[LONGEST_OWNER + 1], *end;
	uintmax_t id;

	get_text(in, text, sizeof(text));
	id = strtoumax(text, &end, 10);
	return isdigit((uint8_t)*text) && !*end && id < NFS_UNKNOWN_ID ?
		       (uint32_t)id :
		       NFS_UNKNOWN_ID;
}

static struct timespec get_time(struct coder *in)
{
	const int64_t seconds = (int64_t)get64(in);
	const uint32_t nanoseconds = get32(in);

	expect(in, nanoseconds < NANOSECONDS);
	return (struct timespec){ seconds, nanoseconds };
}

static void get_attribute(struct coder *in, enum nfs4_attribute which,
			  struct attributes *all)
{
	struct nfs_attr *attr = &all->node.attr;
	uint32_t type;

	switch (which) {
	case FATTR_TYPE:
		type = get32(in);
		attr->type = type <= NFS_FIFO ? type : NFS_UNKNOWN_TYPE;
		break;
	case FATTR_SIZE:
		attr->size = attr->used = get64(in);
		expect(in, attr->size <= INT64_MAX);
		break;
	case FATTR_FSID:
		/* It has two halves, and is only ever compared. */
		attr->fsid = get64(in) * UINT64_C(0x9e3779b97f4a7c15);
		attr->fsid += get64(in);
		break;
	case FATTR_LEASE_TIME:
		all->lease_seconds = get32(in);
		break;
	case FATTR_RDATTR_ERROR:
		get32(in);
		break;
	case FATTR_FILEHANDLE:
		all->node.handle.len = get_bytes(in, all->node.handle.bytes,
						 NFS_HANDLE_SIZE);
		break;
	case FATTR_FILEID:
		attr->fileid = get64(in);
		break;
	case FATTR_MAXREAD:
		all->max_read = get64(in);
		break;
	case FATTR_MAXWRITE:
		all->max_write = get64(in);
		break;
	case FATTR_MODE:
		attr->rights.mode = get32(in) & 07777;
		break;
	case FATTR_NUMLINKS:
		attr->links = get32(in);
		break;
	case FATTR_OWNER:
		attr->rights.uid = get_id(in);
		break;
	case FATTR_OWNER_GROUP:
		attr->rights.gid = get_id(in);
		break;
	case FATTR_SPACE_USED:
		attr->used = get64(in);
		break;
	case FATTR_TIME_ACCESS:
		attr->atime = get_time(in);
		break;
	case FATTR_TIME_MODIFY:
		attr->mtime = get_time(in);
		break;
	default:
		/* It was not asked for, and its length is not known. */
		expect(in, false);
	}
}

void get_attributes(struct coder *in, struct attributes *attributes)
{
	uint64_t mask = get_mask(in);
	const size_t len = get32(in), start = coder_used(in);

	*attributes = (struct attributes){
		.node.attr.rights = { 0, NFS_UNKNOWN_ID, NFS_UNKNOWN_ID }
	};
	for (; mask && !in->is_bad; mask &= mask - 1)
		get_attribute(in, (enum nfs4_attribute)__builtin_ctzll(mask),
			      attributes);
	expect(in, coder_used(in) - start == len);
}

static void put_id(struct coder *out, uint32_t id)
{
	char text[16];

	snprintf(text, sizeof(text), "%" PRIu32, id);
	put_text(out, text);
}

static void put_time(struct coder *out, struct timespec time)
{
	put32(out, SET_TO_CLIENT_TIME);
	put64(out, (uint64_t)time.tv_sec);
	put32(out, (uint32_t)time.tv_nsec);
}

void put_attributes(struct coder *out, const struct nfs_attr *attr,
		    unsigned int settings)
{
	uint32_t words[32];
	struct coder values;
	uint64_t mask = 0;

	coder_open(&values, words, sizeof(words), XDR_ENCODE);
	if (settings & NFS_SET_SIZE) {
		mask |= FATTR(SIZE);
		put64(&values, attr->size);
	}
	if (settings & NFS_SET_MODE) {
		mask |= FATTR(MODE);
		put32(&values, attr->rights.mode);
	}
	if (settings & NFS_SET_UID) {
		mask |= FATTR(OWNER);
		put_id(&values, attr->rights.uid);
	}
	if (settings & NFS_SET_GID) {
		mask |= FATTR(OWNER_GROUP);
		put_id(&values, attr->rights.gid);
	}
	if (settings & NFS_SET_TIMES) {
		mask |= FATTR(TIME_ACCESS_SET) | FATTR(TIME_MODIFY_SET);
		put_time(&values, attr->atime);
		put_time(&values, attr->mtime);
	}
	put_mask(out, mask);
	put_bytes(out, words, coder_used(&values));
}

void put_open(struct coder *out, uint64_t owner, int access)
{
	put32(out, OP_OPEN);
	/* Sessions have no use for this sequence number, or the client ID. */
	put32(out, 0);
	put32(out, WANT_NO_DELEGATION | (access == O_WRONLY ? 0U : SHARE_READ) |
			   (access == O_RDONLY ? 0U : SHARE_WRITE));
	/* Others are denied nothing. */
	put32(out, 0);
	put64(out, 0);
	put_bytes(out, &owner, sizeof(owner));
}

void get_open(struct coder *in, struct stateid *stateid)
{
	uint32_t delegation, why;

	get_op(in, OP_OPEN);
	get32(in);
	get_fixed(in, stateid->other, sizeof(stateid->other));
	/* How the folder has changed, and flags. */
	skip_words(in, 6);
	skip_mask(in);
	delegation = get32(in);
	if (delegation != DELEGATE_NONE_EXT) {
		expect(in, delegation == DELEGATE_NONE);
		return;
	}
	why = get32(in);
	if (why == WHY_CONTENTION || why == WHY_RESOURCE)
		get_bool(in);
}
