// GPT-2's byte-pair encoding. A token's number is also the rank of the merge that makes it.

const WORDS =
  /'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+/gu;

// Tokens are spelt with a letter for each byte. Bytes that do not print take letters from 256 on.
let spare = 256;
const LETTERS = Array.from({ length: 256 }, (_, byte) =>
  String.fromCharCode(/[!-~¡-¬®-ÿ]/.test(String.fromCharCode(byte)) ? byte : spare++),
);

export function tokenizer(tokens) {
  const numbers = new Map(tokens.map((token, number) => [token, number]));

  function encodeWord(word) {
    const parts = Array.from(new TextEncoder().encode(word), (byte) => LETTERS[byte]);
    for (;;) {
      const ranks = parts.slice(1).map((part, i) => numbers.get(parts[i] + part) ?? Infinity);
      const best = Math.min(...ranks);
      if (best === Infinity) return parts.map((part) => numbers.get(part));
      parts.splice(ranks.indexOf(best), 2, tokens[best]);
    }
  }

  return {
    endOfText: numbers.get("<|endoftext|>"),
    encode: (text) => (text.match(WORDS) ?? []).flatMap(encodeWord),
    bytesOf: (number) => Uint8Array.from(tokens[number], (letter) => LETTERS.indexOf(letter)),
  };
}
