#pragma once

#include <string_view>

namespace ommat::upstream {

// Servers spell a few fields differently, and most ignore a spelling that they do not know.
enum class Vendor { other, ommat, vllm, llama_server, ollama, hosted };

// By `owned_by` in a server's list of models. SGLang spells its fields as vLLM does.
constexpr Vendor vendor_named(std::string_view owner) {
  if (owner == "ommat") return Vendor::ommat;
  if (owner == "vllm" || owner == "sglang") return Vendor::vllm;
  if (owner == "llamacpp") return Vendor::llama_server;
  if (owner == "library") return Vendor::ollama;
  return owner.starts_with("openai") || owner == "system" || owner == "google" ? Vendor::hosted : Vendor::other;
}

}  // namespace ommat::upstream
