#include "kernels/delta_net.h"

#include "kernels/fixture.h"

namespace ommat::testing {
namespace {

using GatedDeltaNet = OnEachInstructionSet;
OMMAT_INSTANTIATE(GatedDeltaNet);

constexpr std::size_t kTokens = 23;

struct DeltaNetCase {
  DeltaNetCase(Random& random, DeltaNet sizes)
      : net(std::move(sizes)),
        qkv(noise(random, kTokens, net.channels(), 2)),
        output_gates(noise(random, kTokens, net.value_width(), 3)),
        state_gates(noise(random, kTokens, 2 * net.value_heads, 4)) {
    net.convolution = noise(random, net.taps, net.channels()).all;
    net.decay_biases = noise(random, 1, net.value_heads).all;
    for (const float log : noise(random, 1, net.value_heads, 3).all) net.decay_rates.push_back(std::exp(log - 2));
    net.norm = {noise(random, 1, net.value_size).all, 1e-3F};
    state_gates.at(5, net.value_heads) = 1e4F;  // forgets all
    state_gates.at(7, 0) = -1e4F;               // writes nothing
  }

  // Of the rows from `first` on, one for each state.
  std::vector<float> run(Compute& compute, std::size_t first, const std::vector<StateUpdate>& states) {
    Values inputs = qkv;
    Values gates = state_gates;
    Values out{states.size(), net.value_width()};
    const auto rows = [&](Values& values) { return values.view().row_range(first, states.size()); };
    gated_delta_net(compute, net, {rows(inputs), rows(output_gates), rows(gates)}, states, out.view());
    return out.all;
  }

  std::vector<float> run_all(Compute& compute) {
    std::vector<float> state(net.state_size());
    return run(compute, 0, std::vector<StateUpdate>(kTokens, {state.data(), state.data()}));
  }

  static double logistic(double x) { return 1 / (1 + std::exp(-x)); }

  std::vector<double> convolved(std::size_t token, std::size_t first, std::size_t count) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t back = 0; back < net.taps && back <= token; ++back)
        values[i] += qkv.at(token - back, first + i) * net.convolution[(net.taps - 1 - back) * qkv.cols + first + i];
      values[i] *= logistic(values[i]);
    }
    return values;
  }

  static std::vector<double> over_root(std::vector<double> values, double factor, double epsilon) {
    double squares = 0;
    for (const double value : values) squares += value * value;
    for (double& value : values) value /= std::sqrt(squares * factor + epsilon);
    return values;
  }

  // A head's results for each token, as the paper has them.
  std::vector<std::vector<double>> by_definition(std::size_t head) {
    const std::size_t keys_at = net.key_heads * net.key_size;
    const std::size_t own = head / (net.value_heads / net.key_heads) * net.key_size;
    std::vector<std::vector<double>> results;
    std::vector state(net.value_size, std::vector<double>(net.key_size));
    for (std::size_t t = 0; t < kTokens; ++t) {
      const auto query = over_root(convolved(t, own, net.key_size), 1, 1e-6);
      const auto key = over_root(convolved(t, keys_at + own, net.key_size), 1, 1e-6);
      const auto values = convolved(t, 2 * keys_at + head * net.value_size, net.value_size);
      const double step = state_gates.at(t, net.value_heads + head) + net.decay_biases[head];
      const double decay = std::pow(1 + std::exp(step), -net.decay_rates[head]);
      std::vector<double> out(net.value_size);
      for (std::size_t v = 0; v < net.value_size; ++v) {
        double error = values[v];
        for (std::size_t k = 0; k < net.key_size; ++k) error -= (state[v][k] *= decay) * key[k];
        for (std::size_t k = 0; k < net.key_size; ++k) {
          state[v][k] += logistic(state_gates.at(t, head)) * error * key[k];
          out[v] += state[v][k] * query[k] / std::sqrt(net.key_size);
        }
      }
      out = over_root(out, 1.0 / static_cast<double>(out.size()), net.norm.epsilon);
      for (std::size_t v = 0; v < out.size(); ++v) {
        const double gate = output_gates.at(t, head * net.value_size + v);
        out[v] *= net.norm.gain[v] * gate * logistic(gate);
      }
      results.push_back(out);
    }
    return results;
  }

  DeltaNet net;
  Values qkv, output_gates, state_gates;
};

TEST_P(GatedDeltaNet, EqualsItsDefinition) {
  for (const DeltaNet& sizes : {DeltaNet{1, 1, 128, 128, 4}, DeltaNet{2, 6, 10, 67, 4}, DeltaNet{3, 3, 17, 3, 1}}) {
    DeltaNetCase layer(random, sizes);
    Values found{kTokens, sizes.value_width(), layer.run_all(three)};
    for (std::size_t head = 0; head < sizes.value_heads; ++head) {
      const auto wanted = layer.by_definition(head);
      for (std::size_t t = 0; t < kTokens; ++t) {
        for (std::size_t v = 0; v < sizes.value_size; ++v)
          ASSERT_NEAR(found.at(t, head * sizes.value_size + v), wanted[t][v], 5e-5) << t << " " << head << " " << v;
      }
    }
  }
}

TEST_P(GatedDeltaNet, GivesTheSameBitsTokenByTokenAndFromAnotherState) {
  DeltaNetCase layer(random, {2, 4, 10, 36, 4});
  std::vector<float> before(layer.net.state_size());
  std::vector<float> found;
  for (std::size_t t = 0; t < kTokens; ++t) {
    const std::vector<float> kept = before;
    std::vector<float> after = noise(random, 1, before.size()).all;  // as another sequence left it
    for (const float value : layer.run(one, t, {{before.data(), after.data()}})) found.push_back(value);
    ASSERT_EQ(before, kept);
    before = after;
  }
  EXPECT_EQ(found, layer.run_all(three));
}

TEST_P(GatedDeltaNet, TakesRowsInOrderSoThatAStateIsFreeOnceItIsRead) {
  DeltaNetCase layer(random, {2, 4, 10, 36, 4});
  std::vector both(2, std::vector<float>(layer.net.state_size()));
  std::vector<StateUpdate> states;
  states.reserve(kTokens);
  for (std::size_t t = 0; t < kTokens; ++t) states.push_back({both[t % 2].data(), both[1 - t % 2].data()});
  EXPECT_EQ(layer.run(three, 0, states), layer.run_all(one));
}

}  // namespace
}  // namespace ommat::testing
