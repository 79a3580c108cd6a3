// Where a sequence's rows are: dense, packed end to end, or in a cache.
#pragma once

#include "common/numeric.cuh"

namespace wheelmill {

// Rows start to start + length of one batch entry of a tensor.
struct Span {
  int entry;
  int start;
  int length;
};

WHEELMILL_DEVICE Span span_of(const Sequences& side, int batch) {
  if (side.starts == nullptr) return {batch, 0, side.max_length};
  const int start = side.starts[batch];
  return {0, start, side.starts[batch + 1] - start};
}

WHEELMILL_DEVICE Span query_span(const Problem& p, int batch) { return span_of(p.queries, batch); }

WHEELMILL_DEVICE Span key_span(const Problem& p, int batch) {
  const Cache& cache = p.cache;
  Span span = span_of(p.keys, batch);
  if (cache.lengths != nullptr) {
    span.length = min(span.length, cache.lengths[batch] + cache.appended);
  }
  if (cache.left_padding != nullptr) {
    span.start += cache.left_padding[batch];
    span.length -= cache.left_padding[batch];
  }
  if (cache.entries != nullptr) span.entry = cache.entries[batch];
  span.length = max(span.length, 0);
  return span;
}

template <class T = Element>
WHEELMILL_DEVICE T* row_pointer(const Strided& tensor, const Span& span, int head, int row) {
  return static_cast<T*>(tensor.data) + span.entry * tensor.batch_stride +
         (span.start + row) * tensor.row_stride + head * tensor.head_stride;
}

// Like row_pointer, for keys or values that may be paged. Pages hold a multiple of 16 rows, so
// the pointer is good up to the next such multiple.
WHEELMILL_DEVICE Element* cache_pointer(const Strided& tensor, const Cache& cache, int batch,
                                        Span span, int head, int row) {
  if (cache.pages != nullptr) {
    const int page = row / cache.page_size;
    span.entry = row < span.length ? cache.pages[batch * cache.pages_stride + page] : 0;
    span.start = -page * cache.page_size;
  }
  return row_pointer(tensor, span, head, row);
}

}  // namespace wheelmill
