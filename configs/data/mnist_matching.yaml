# Match ten digits to ten; each digit is predicted from its own image (the thesis's BM(U)).
data:
  class_path: MNISTMatching
  init_args:
    concatenated: false
    setting: different
    noise: 200
