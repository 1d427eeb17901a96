// Written by tools/fit_math.py.

#include "lowering/math/coefficients.h"

namespace braze::math {

const Coefficients& float32_coefficients() {
  static const Coefficients table = {
      .ln2_high = 0x1.62e4p-1,
      .ln2_low = 0x1.7f7d1cp-20,
      .exp = {0x1.fffff6p-1, 0x1.fffdc6p-2, 0x1.555a6ap-3, 0x1.573a6cp-5, 0x1.0fa84p-7},
      .tanh = {0x1.55551ep-2, -0x1.6aa51ep-6},
      .sigmoid = {0x1.55551ep-3, -0x1.6aa51ep-9},
      .log = {0x1.55557ap-4, 0x1.995edp-7, 0x1.31e0ep-9},
      .sin = {-0x1.555546p-3, 0x1.11073ap-7, -0x1.9943ep-13},
      .cos = {-0x1p-1, 0x1.55553cp-5, -0x1.6c07f2p-10, 0x1.9916ap-16},
      .turn_words = {0x00000028, 0xbe60db93, 0x91054a7f, 0x09d5f47d, 0x4d377036, 0xd8a5664f,
                     0x10e4107f, 0x9458eaf7},
      .erf_numerator = {0x1.f0c1bep-1, 0x1.b8baaap-6, 0x1.a2417cp-8, -0x1.0496b2p-15,
                        0x1.1a12cp-20},
      .erf_denominator = {0x1.ap+0, 0x1.1eecep-2, 0x1.6527bcp-6, 0x1.a7b608p-11},
      .erf_cubic = 0x1.e3cf46p+0,
      .erf_limit = 0x1.fa488ap+1,
  };
  return table;
}

const Coefficients& float64_coefficients() {
  static const Coefficients table = {
      .ln2_high = 0x1.62e42fefa38p-1,
      .ln2_low = 0x1.ef35793c7673p-45,
      .exp = {0x1p+0, 0x1.000000000000bp-1, 0x1.55555555554b3p-3, 0x1.555555555017bp-5,
              0x1.111111112f894p-7, 0x1.6c16c185606bfp-10, 0x1.a01a0111b9d9fp-13,
              0x1.a019974c9813dp-16, 0x1.71df48db0e274p-19, 0x1.28afa5de9030dp-22,
              0x1.ad597e21964a8p-26},
      .tanh = {0x1.555555555553ep-2, -0x1.6c16c16bebed9p-6, 0x1.1566aaf2a6af1p-9,
               -0x1.bbd41d1ad7c0bp-13, 0x1.6376e9c80039p-16},
      .sigmoid = {0x1.555555555553ep-3, -0x1.6c16c16bebed9p-9, 0x1.1566aaf2a6af1p-14,
                  -0x1.bbd41d1ad7c0bp-20, 0x1.6376e9c80039p-25},
      .log = {0x1.5555555555592p-4, 0x1.999999997feedp-7, 0x1.24924941e07f8p-9,
              0x1.c71c521684da8p-12, 0x1.74663c479f6c7p-14, 0x1.39a1fcd587432p-16,
              0x1.2f02d92bc0b2cp-18},
      .sin = {-0x1.5555555555548p-3, 0x1.111111110f7dp-7, -0x1.a01a019bfdef8p-13,
              0x1.71de3567d401p-19, -0x1.ae5e5a9239631p-26, 0x1.5d8fd1e8a15cfp-33},
      .cos = {-0x1p-1, 0x1.5555555555539p-5, -0x1.6c16c16c13ba6p-10, 0x1.a01a019b2d7b2p-16,
              -0x1.27e4f72b6df52p-22, 0x1.1ee96cc3a758fp-29, -0x1.8f7542c8ba33ap-37},
      .turn_words = {0x00000000, 0x00000145, 0xf306dc9c, 0x882a53f8, 0x4eafa3ea, 0x69bb81b6,
                     0xc52b3278, 0x872083fc, 0xa2c757bd, 0x778ac36e, 0x48dc7484, 0x9ba5c00c,
                     0x925dd413, 0xa32439fc, 0x3bd63962, 0x534e7dd1, 0x046bea5d, 0x768909d3,
                     0x38e04d68, 0xbefc8273, 0x23ac7306, 0xa673e939, 0x08bf177b, 0xf250763f,
                     0xf12fffbc, 0x0b301fde, 0x5e2316b4, 0x14da3eda, 0x6cfd9e4f, 0x96136e9e,
                     0x8c7ecd3c, 0xbfd45aea, 0x4f758fd7, 0xcbe2f67a, 0x0e73ef14, 0xa525d4d7,
                     0xf6bf623f, 0x1aba10ac, 0x06608df8},
      .erf_numerator = {0x1.f0c1bbafb9c46p-1, 0x1.869f809ff2662p-4, 0x1.25d7554bb8cacp-6,
                        0x1.170164bfc7f4ap-10, 0x1.84870f54b1251p-14, 0x1.a56ffa79e1ccfp-19,
                        0x1.4298db1a12199p-23, 0x1.6f9b754a3af0dp-29, 0x1.28c88623a9bc6p-34,
                        0x1.38b6c31fffac1p-43, -0x1.593bc75ae6c3bp-51},
      .erf_denominator = {0x1.ap+0, 0x1.9459832f3dd58p-2, 0x1.d90942ddeb13cp-5,
                          0x1.79c8492ef6b23p-8, 0x1.b570290d2b6adp-12, 0x1.7a4c9027f0818p-16,
                          0x1.e884706821a48p-21, 0x1.ce8b7960135bcp-26, 0x1.3673600f78049p-31,
                          0x1.f54f379e1085cp-38, -0x1.e7f65b2da02dep-47},
      .erf_cubic = 0x1.e3cf476542bdp+0,
      .erf_limit = 0x1.7b5f48dc96627p+2,
  };
  return table;
}

const PowerCoefficients& power_coefficients() {
  static const PowerCoefficients table = {
      .log = {0x1.9999999999996p-7, 0x1.249249249302cp-9, 0x1.c71c71c5815ecp-12,
              0x1.745d1831e39e6p-14, 0x1.3b1362d20fe68p-16, 0x1.1120b1a0fac3cp-18,
              0x1.de340bb1e25f6p-21, 0x1.eb0c4d9312965p-23},
      .exp = {0x1.555555555555ap-3, 0x1.555555555553p-5, 0x1.111111110efbcp-7,
              0x1.6c16c16c2701cp-10, 0x1.a01a01b26bbd2p-13, 0x1.a01a0152705fdp-16,
              0x1.71ddf26952b95p-19, 0x1.27e58d00161b1p-22, 0x1.af686d350f842p-26,
              0x1.1e670cf3c8a35p-29},
  };
  return table;
}

}  // namespace braze::math
