// Looking up rows of a table.
#include <ringlet/core/ops/common.hpp>

namespace ringlet {

Tensor embedding(const Tensor& table, const Tensor& ids) {
  const int rank = ids.shape().rank();
  if (table.shape().rank() != 2 || ids.dtype() != DType::i32 || rank < 1 || rank > 2) {
    fail("embedding: {} ids {} cannot name rows of table {}", name_of(ids.dtype()), ids.shape().str(),
         table.shape().str());
  }
  const int64_t entries = table.size(0), width = table.size(1);
  check_indices("embedding", "id", ids, entries);

  const Span span("embedding");
  Tensor y = Tensor::empty(rank == 1 ? Shape{ids.size(0), width} : Shape{ids.size(0), ids.size(1), width});
  backend().embedding(table.data(), entries, width, ids.data<int32_t>(), ids.count(), y.data());
  record("embedding", y, {table, ids}, [=](const Tensor& dy) {
    add_gradient(table, [&](const Tensor& dtable) {
      backend().embedding_backward(dtable.data(), entries, width, ids.data<int32_t>(), ids.count(),
                                   dy.data());
    });
  });
  return y;
}

}  // namespace ringlet
