/*
 * Lets all captures use one address cache, without one capture's stuck read holding up the others.
 * A thread borrows the cache for one sample. If the borrower is slow to bring it back, the next
 * thread gets a spare, which is freed when it has gone unused. Any thread.
 */
#pragma once

#include "agent/stacks/address_cache.h"

typedef struct CachePool CachePool;

CachePool *cache_pool_new(Binaries *binaries);
/* Nothing may be on loan. */
void cache_pool_free(CachePool *pool);

AddressCache *cache_pool_borrow(CachePool *pool);
void cache_pool_return(CachePool *pool, AddressCache *cache);
/* Calls `tidy` for each cache that is not on loan, and frees unused spares. */
void cache_pool_tidy(CachePool *pool, void (*tidy)(AddressCache *cache));
